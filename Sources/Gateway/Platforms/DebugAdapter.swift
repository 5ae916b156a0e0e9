import Policy
import Primitives
import Store

/// Named, expiring credentials for simulators and CI. The credential is also the evidence for an `attested` route.
struct DebugAdapter: PlatformAdapter {
    let visit: Visit

    var evidenceMember: String? { nil }

    func check(enrolment body: JSON, binding: Binding) async throws -> () async throws -> Enrolment {
        let digest = try body.text("credential").sha256
        var install = Install(
            id: binding.key.thumbprint, app: try owner(of: digest).name, platform: Platform.debug.rawValue,
            at: visit.now)
        install.credential = digest.base64URL
        return { [install] in Enrolment(install, fresh: FreshFacts()) }
    }

    func check(_ evidence: String, of install: Install, binding: Binding) throws -> () async throws -> FreshFacts {
        guard evidence.sha256.base64URL == install.credential else { throw Self.unknown }
        _ = try renewalWithoutEvidence(of: install)
        return { FreshFacts() }
    }

    func renewalWithoutEvidence(of install: Install) throws -> Renewal {
        guard try owner(of: install.credential?.base64Decoded ?? []).name == install.app else { throw Self.unknown }
        return .asStored
    }

    /// The app in which a credential with this digest stands.
    private func owner(of digest: Bytes) throws -> App {
        for app in visit.policy.apps {
            guard let credential = app.debug.first(where: { $0.sha256 == digest }) else { continue }
            guard visit.now < credential.expires else {
                throw Refusal(
                    .evidenceInvalid, "credential_expired",
                    "the credential \(credential.name) ended at \(credential.expires)")
            }
            visit.note = "debug credential \(credential.name)"
            return app
        }
        throw Self.unknown
    }

    private static var unknown: Refusal {
        Refusal(.evidenceInvalid, "credential_unknown", "expected a debug credential from the policy")
    }
}
