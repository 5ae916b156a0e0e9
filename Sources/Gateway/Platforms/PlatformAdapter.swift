import AppAttest
import Policy
import Store

/// What enrolment established.
struct Enrolment {
    var install: Install
    /// The facts that its kinds of evidence carry, which replace those of an install that enrols again.
    var fresh: FreshFacts
    var receipt: VerifiedReceipt?

    init(_ install: Install, fresh: FreshFacts, receipt: VerifiedReceipt? = nil) {
        self.install = install
        self.fresh = fresh
        self.receipt = receipt
        fresh.apply(to: &self.install)
    }
}

/// Facts from new evidence.
struct FreshFacts {
    var facts: Facts = Facts()
    /// Stored facts that end even where the evidence has no new value for them.
    var replaced: [String] = []

    func apply(to install: inout Install) {
        for name in replaced { install.facts[name] = nil }
        install.facts.merge(facts.values) { $1 }
    }
}

enum Renewal { case asStored, withoutPlayFacts }

/// One platform's evidence. A `check` verifies all that can be verified offline and consumes nothing. What it gives
/// back is called once the challenge is spent, and does the rest: moves a counter, or asks the vendor.
protocol PlatformAdapter {
    /// The member of a renewal's body that holds evidence.
    var evidenceMember: String? { get }
    /// Whether evidence may introduce a new session key.
    var evidenceVouchesForKey: Bool { get }

    func check(enrolment body: JSON, binding: Binding) async throws -> () async throws -> Enrolment
    func check(_ evidence: String, of install: Install, binding: Binding) throws -> () async throws -> FreshFacts
    /// Throws when the session key alone is no longer enough.
    func renewalWithoutEvidence(of install: Install) throws -> Renewal
    /// Whether the last evidence may still stand while the vendor is down.
    func isInGrace(_ install: Install) -> Bool
}

extension PlatformAdapter {
    var evidenceVouchesForKey: Bool { false }
    func isInGrace(_ install: Install) -> Bool { false }

    func requireEvidence(of install: Install, within limit: TimeSpan, at now: Timestamp) throws {
        guard now - install.attestedAt >= limit else { return }
        throw Refusal(
            .attestationStale, "reattest_after",
            "expected evidence from the last \(limit), saw some from \(install.attestedAt)")
    }

    /// An app that has left the policy cannot renew; enrolling again tells it so.
    func settings<Settings>(_ part: KeyPath<App, Settings?>, of install: Install, in policy: Policy) throws -> Settings
    {
        guard let found = policy.app(named: install.app)?[keyPath: part] else {
            throw Refusal(
                .installUnknown, "app_removed", "the policy no longer has \(install.app) on \(install.platform)")
        }
        return found
    }
}

extension Worker {
    func adapter(for platform: Platform, _ visit: Visit) -> any PlatformAdapter {
        switch platform {
        case .apple: AppleAdapter(worker: self, visit: visit)
        case .android: AndroidAdapter(worker: self, visit: visit)
        case .debug: DebugAdapter(visit: visit)
        }
    }

    func adapter(for install: Install, _ visit: Visit) throws -> any PlatformAdapter {
        guard let platform = Platform(rawValue: install.platform) else { throw Refusal.unknownInstall }
        return adapter(for: platform, visit)
    }
}
