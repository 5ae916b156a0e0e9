import Gateway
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
    let state: PlatformState
    let log: Log?
    let counters: Counters
    let alerts: Alerts?
    let abuse: (any AbuseWatch)?
    /// False once a reload or a stop has replaced the adapter, which ends its background work.
    let isCurrent: () -> Bool

    package init(
        policy: Policy, store: any Store, loop: EventLoop, clock: @escaping WallClock,
        vendors: (any VendorClient)? = nil, state: PlatformState? = nil, log: Log? = nil,
        counters: Counters = Counters(), alerts: Alerts? = nil, abuse: (any AbuseWatch)? = nil,
        isCurrent: @escaping () -> Bool = { true }
    ) {
        self.policy = policy
        self.store = store
        self.loop = loop
        self.clock = clock
        self.vendors = vendors
        self.state = state ?? PlatformState(clock: clock)
        self.log = log
        self.counters = counters
        self.alerts = alerts
        self.abuse = abuse
        self.isCurrent = isCurrent
    }
}

extension PlatformAdapters {
    /// Every platform. A new one adds its line here.
    package static let setups: [any PlatformSetup.Type] = [
        AppleSetup.self, AndroidSetup.self, WebSetup.self, DebugSetup.self, UnattestedSetup.self,
    ]

    package convenience init(_ setups: [any PlatformSetup], _ dependencies: PlatformDependencies) {
        self.init(setups.map { $0.adapter(dependencies) })
    }
}
