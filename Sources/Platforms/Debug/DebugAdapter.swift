import Gateway
import Policy
import Primitives
import Store

package struct DebugSetup: PlatformSetup {
    package init(_ policy: Policy, files: inout FileLoader) {}

    package static func warnings(about policy: Policy, at now: Timestamp) -> [String] {
        policy.apps.flatMap { app in
            app.debug.flatMap { credential -> [String] in
                let subject = "the debug credential \(credential.name) of \(app.name)"
                guard now < credential.expires else { return [subject + " has expired"] }
                let power = " gives any script the tier \(credential.tier); keep it out of production's policy"
                return (policy.tiers[credential.tier] == nil ? [] : [subject + power])
                    + (credential.expires - now > .days(14) ? [] : [subject + " ends at \(credential.expires)"])
            }
        }
    }

    package func adapter(_ dependencies: PlatformDependencies) -> any PlatformAdapter {
        DebugAdapter(apps: dependencies.policy.apps)
    }
}

/// Named, expiring credentials for simulators and CI. The credential is also the evidence for an `attested` route.
final class DebugAdapter: PlatformAdapter {
    private static let unknown: Failure = Failure(
        .evidenceInvalid, "credential_unknown", "expected a debug credential from the policy")

    let platform: Platform = .debug
    private let apps: [App]

    init(apps: [App]) { self.apps = apps }

    func verify(enrolment fields: RequestFields, binding: Binding, _ context: RequestContext, note: inout String?)
        async throws(Failure) -> Pending<Enrolment>
    {
        let digest = try fields.text("credential").sha256
        let app = try owner(of: digest, at: context.now, note: &note)
        var install = Install(id: binding.key.thumbprint, app: app.name, platform: platform.rawValue, at: context.now)
        install.credential = digest.base64URL
        return Pending(known: Enrolment(install, fresh: FreshFacts()))
    }

    func verify(evidence: String, of install: Install, binding: Binding, _ context: RequestContext, note: inout String?)
        throws(Failure) -> Pending<FreshFacts>
    {
        guard evidence.sha256.base64URL == install.credential else { throw Self.unknown }
        try checkCredential(of: install, at: context.now, note: &note)
        return Pending(known: FreshFacts())
    }

    func renewalWithoutEvidence(of install: Install, _ context: RequestContext, note: inout String?) throws(Failure)
        -> Renewal
    {
        try checkCredential(of: install, at: context.now, note: &note)
        return .asStored
    }

    func checkCredential(of install: Install, at now: Timestamp, note: inout String?) throws(Failure) {
        guard try owner(of: install.credential?.base64Decoded ?? [], at: now, note: &note).name == install.app else {
            throw Self.unknown
        }
    }

    /// The store keeps no tier, so that a credential gives only what the policy says of it today.
    func storedFacts(of install: Install, at now: Timestamp) -> Facts {
        var facts = Facts(install.facts)
        var unused: String?
        let lasts = (try? checkCredential(of: install, at: now, note: &unused)) != nil
        facts.credential = lasts ? install.credential : nil
        return facts
    }

    /// The app in which a credential with this digest stands.
    private func owner(of digest: Bytes, at now: Timestamp, note: inout String?) throws(Failure) -> App {
        for app in apps {
            guard let credential = app.debug.first(where: { $0.sha256 == digest }) else { continue }
            guard now < credential.expires else {
                throw Failure(
                    .evidenceInvalid, "credential_expired",
                    "the credential \(credential.name) ended at \(credential.expires)")
            }
            note = "debug credential \(credential.name)"
            return app
        }
        throw Self.unknown
    }
}
