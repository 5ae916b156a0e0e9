import Policy
import Primitives
import Store

/// All that a request needs of a platform. What else a platform may offer is declared in the module `Platforms`.
package protocol PlatformAdapter: EvidenceVerifier, StoredFacts {
    var platform: Platform { get }
    /// Nil where its vendor remembers nothing of a device.
    var deviceMemory: (any DeviceMemory)? { get }
}

/// How a platform's evidence is verified, and how long it counts.
///
/// A `verify` checks all that can be checked offline, and consumes nothing. What it gives back is confirmed once the
/// challenge is spent, and does the rest: moves a counter, or asks the vendor. `note` is for the operator's log.
package protocol EvidenceVerifier: AnyObject {
    /// The member of a renewal's body that holds evidence.
    var evidenceMember: String? { get }
    /// Whether evidence may introduce a new session key.
    var evidenceVouchesForKey: Bool { get }

    func verify(enrolment fields: RequestFields, binding: Binding, _ context: RequestContext, note: inout String?)
        async throws(Failure) -> Pending<Enrolment>
    func verify(evidence: String, of install: Install, binding: Binding, _ context: RequestContext, note: inout String?)
        throws(Failure) -> Pending<FreshFacts>
    /// What an enrolment says of its phone, whether or not its evidence holds.
    func statedDevice(inEnrolment fields: RequestFields) -> StatedDevice
    /// Throws when the session key alone is no longer enough.
    func renewalWithoutEvidence(of install: Install, _ context: RequestContext, note: inout String?) throws(Failure)
        -> Renewal
    /// Whether the last evidence may still stand while the vendor is down.
    func isInGrace(_ install: Install, at now: Timestamp) -> Bool
    /// Whether the install has a vendor's verdict that `fresh` does not renew.
    func lacksVerdict(_ fresh: FreshFacts, of install: Install) -> Bool
    /// Throws when the credential that the install enrolled with has ended, whatever tokens or grants it still holds.
    func checkCredential(of install: Install, at now: Timestamp, note: inout String?) throws(Failure)
}

/// What a platform's stored facts mean as time passes.
package protocol StoredFacts: AnyObject {
    /// All the stored facts, as of now.
    func storedFacts(of install: Install, at now: Timestamp) -> Facts
    /// Those of them that still count.
    func currentFacts(of install: Install, withoutVerdict: Bool, at now: Timestamp) async throws(Failure) -> Facts
    /// Throws when none of the install's evidence counts any more.
    func checkEvidenceRemains(of install: Install, facts: Facts, note: inout String?) throws(Failure)
    /// The best that `facts` could become if the install enrolled again. Nil where a renewal would do as much.
    func factsAfterEnrolling(_ install: Install, facts: Facts, at now: Timestamp) -> Facts?
    func factsChanged(of install: Install)
}

extension PlatformAdapter {
    package var deviceMemory: (any DeviceMemory)? { nil }
}

extension EvidenceVerifier {
    package var evidenceMember: String? { nil }
    package var evidenceVouchesForKey: Bool { false }

    package func statedDevice(inEnrolment fields: RequestFields) -> StatedDevice { fields.device }
    package func isInGrace(_ install: Install, at now: Timestamp) -> Bool { false }
    package func lacksVerdict(_ fresh: FreshFacts, of install: Install) -> Bool { false }
    package func checkCredential(of install: Install, at now: Timestamp, note: inout String?) throws(Failure) {}
}

extension StoredFacts {
    package func storedFacts(of install: Install, at now: Timestamp) -> Facts { Facts(install.facts) }
    package func checkEvidenceRemains(of install: Install, facts: Facts, note: inout String?) throws(Failure) {}
    package func factsAfterEnrolling(_ install: Install, facts: Facts, at now: Timestamp) -> Facts? { nil }
    package func factsChanged(of install: Install) {}

    package func currentFacts(of install: Install, withoutVerdict: Bool, at now: Timestamp) async throws(Failure)
        -> Facts
    {
        storedFacts(of: install, at: now)
    }
}
