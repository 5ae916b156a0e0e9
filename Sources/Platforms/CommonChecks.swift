import Gateway
import Policy
import Primitives
import Store

extension EvidenceVerifier {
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
