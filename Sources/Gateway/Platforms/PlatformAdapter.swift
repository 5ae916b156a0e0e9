import Policy
import Primitives
import Store

/// One platform's evidence: how it is verified, what is stored of it, and how long it counts.
///
/// A `verify` checks all that can be checked offline, and consumes nothing. What it gives back is confirmed once the
/// challenge is spent, and does the rest: moves a counter, or asks the vendor. `note` is for the operator's log.
package protocol PlatformAdapter: AnyObject {
    var platform: Platform { get }

    // MARK: Evidence

    /// The member of a renewal's body that holds evidence.
    var evidenceMember: String? { get }
    /// Whether evidence may introduce a new session key.
    var evidenceVouchesForKey: Bool { get }

    func verify(enrolment fields: RequestFields, binding: Binding, _ context: RequestContext, note: inout String?)
        async throws(Failure) -> Pending<Enrolment>
    func verify(evidence: String, of install: Install, binding: Binding, _ context: RequestContext, note: inout String?)
        throws(Failure) -> Pending<FreshFacts>
    /// Throws when the session key alone is no longer enough.
    func renewalWithoutEvidence(of install: Install, _ context: RequestContext, note: inout String?) throws(Failure)
        -> Renewal
    /// Whether the last evidence may still stand while the vendor is down.
    func isInGrace(_ install: Install, at now: Timestamp) -> Bool
    /// Whether the install has a vendor's verdict that `fresh` does not renew.
    func lacksVerdict(_ fresh: FreshFacts, of install: Install) -> Bool

    // MARK: Stored installs

    /// All the stored facts, as of now.
    func storedFacts(of install: Install, at now: Timestamp) -> Facts
    /// Those of them that still count.
    func currentFacts(of install: Install, withoutVerdict: Bool, at now: Timestamp) async throws(Failure) -> Facts
    /// Throws when none of the install's evidence counts any more.
    func checkEvidenceRemains(of install: Install, facts: Facts, note: inout String?) throws(Failure)
    /// The facts as a new enrolment could at best change them, where only enrolling can. `facts` are the present ones.
    func outlookOfEnrolling(_ install: Install, facts: Facts, at now: Timestamp) -> Facts?
    /// Throws when what the install enrolled with has ended, whatever tokens or grants it still holds.
    func checkStanding(of install: Install, at now: Timestamp, note: inout String?) throws(Failure)
    func factsChanged(of install: Install)
    /// For the admin API and `installs show`.
    func details(of record: InstallRecord, facts: Facts) -> [JSON.Member]
    /// Removes what it keeps beside an install that is being deleted.
    func forget(install id: String) async throws

    // MARK: Beyond the common protocol

    /// Nil where its vendor remembers nothing of a device.
    var deviceMemory: (any DeviceMemory)? { get }
    func authenticators(_ parts: InstallParts) -> [any Authenticator]
    func endpoints(_ parts: InstallParts) -> [any PathEndpoint]
    /// Does what is due. One loop calls it twice a second.
    func runBackgroundWork() async throws
    func gauges(isStoreUp: Bool) async -> MetricsRegistry
    /// For the console.
    var overviewMembers: [JSON.Member] { get }
    /// For `check --connect`. None may spend any quota.
    var probes: [Probe] { get }
}

extension PlatformAdapter {
    package var evidenceMember: String? { nil }
    package var evidenceVouchesForKey: Bool { false }
    package var overviewMembers: [JSON.Member] { [] }
    package var probes: [Probe] { [] }
    package var deviceMemory: (any DeviceMemory)? { nil }

    package func isInGrace(_ install: Install, at now: Timestamp) -> Bool { false }
    package func lacksVerdict(_ fresh: FreshFacts, of install: Install) -> Bool { false }
    package func checkEvidenceRemains(of install: Install, facts: Facts, note: inout String?) throws(Failure) {}
    package func checkStanding(of install: Install, at now: Timestamp, note: inout String?) throws(Failure) {}
    package func storedFacts(of install: Install, at now: Timestamp) -> Facts { Facts(install.facts) }
    package func outlookOfEnrolling(_ install: Install, facts: Facts, at now: Timestamp) -> Facts? { nil }
    package func factsChanged(of install: Install) {}
    package func details(of record: InstallRecord, facts: Facts) -> [JSON.Member] { [] }
    package func forget(install id: String) async throws {}
    package func authenticators(_ parts: InstallParts) -> [any Authenticator] { [] }
    package func endpoints(_ parts: InstallParts) -> [any PathEndpoint] { [] }
    package func runBackgroundWork() async throws {}
    package func gauges(isStoreUp: Bool) async -> MetricsRegistry { MetricsRegistry() }

    package func currentFacts(of install: Install, withoutVerdict: Bool, at now: Timestamp) async throws(Failure)
        -> Facts
    {
        storedFacts(of: install, at: now)
    }

    func requireEvidence(of install: Install, within limit: TimeSpan, at now: Timestamp) throws(Failure) {
        guard now - install.attestedAt >= limit else { return }
        throw Failure(
            .attestationStale, "reattest_after",
            "expected evidence from the last \(limit), saw some from \(install.attestedAt)")
    }

    /// An app that has left the policy cannot renew; enrolling again tells it so.
    func settings<Settings>(_ part: KeyPath<App, Settings?>, of install: Install, in policy: Policy) throws(Failure)
        -> Settings
    {
        guard let found = policy.app(named: install.app)?[keyPath: part] else {
            throw Failure(
                .installUnknown, "app_removed", "the policy no longer has \(install.app) on \(install.platform)")
        }
        return found
    }
}
