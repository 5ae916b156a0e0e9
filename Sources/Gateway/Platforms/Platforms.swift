import Net
import Policy
import Primitives
import Store

/// What a platform reads from the policy and the files that it names. All loops share it.
package protocol PlatformSetup: Sendable {
    init(_ policy: Policy, files: inout FileLoader)

    /// What is legal in the policy, and worth a second look.
    static func warnings(about policy: Policy, at now: Timestamp) -> [String]
    func adapter(_ dependencies: PlatformDependencies) -> any PlatformAdapter
}

extension PlatformSetup {
    package static func warnings(about policy: Policy, at now: Timestamp) -> [String] { [] }
}

/// What an adapter may use.
package struct PlatformDependencies {
    let policy: Policy
    let store: any Store
    let loop: EventLoop
    let clock: WallClock
    /// Nil for an operator's look at stored installs, which calls no vendor.
    let vendors: (any VendorClient)?
    let shared: SharedObjects
    let log: Log?
    let counters: Counters
    let alerts: Alerts?
    /// False once a reload or a stop has replaced the adapter, which ends its background work.
    let isCurrent: () -> Bool

    package init(
        policy: Policy, store: any Store, loop: EventLoop, clock: @escaping WallClock,
        vendors: (any VendorClient)? = nil, shared: SharedObjects = SharedObjects(), log: Log? = nil,
        counters: Counters = Counters(), alerts: Alerts? = nil, isCurrent: @escaping () -> Bool = { true }
    ) {
        self.policy = policy
        self.store = store
        self.loop = loop
        self.clock = clock
        self.vendors = vendors
        self.shared = shared
        self.log = log
        self.counters = counters
        self.alerts = alerts
        self.isCurrent = isCurrent
    }
}

/// What a platform's own authenticators and endpoints may use.
package struct InstallParts {
    let bodies: BodyReader
    let limits: EndpointLimits
    let challenges: Challenges
    let installs: InstallRepository
    let classifier: Classifier
    let issuer: TokenIssuer

    package init(
        bodies: BodyReader, limits: EndpointLimits, challenges: Challenges, installs: InstallRepository,
        classifier: Classifier, issuer: TokenIssuer
    ) {
        self.bodies = bodies
        self.limits = limits
        self.challenges = challenges
        self.installs = installs
        self.classifier = classifier
        self.issuer = issuer
    }
}

/// One loop's adapters.
package final class Platforms {
    package let all: [any PlatformAdapter]

    package init(_ setups: [any PlatformSetup], _ dependencies: PlatformDependencies) {
        all = setups.map { $0.adapter(dependencies) }
    }

    func adapter(named name: String) throws(Failure) -> any PlatformAdapter {
        guard let found = all.first(where: { $0.platform.rawValue == name }) else {
            let names = all.map(\.platform.rawValue).joined(separator: ", ")
            throw Failure(.requestMalformed, "body", "expected one of the platforms \(names)")
        }
        return found
    }

    func adapter(for install: Install) throws(Failure) -> any PlatformAdapter {
        guard let found = try? adapter(named: install.platform) else { throw .unknownInstall }
        return found
    }
}
