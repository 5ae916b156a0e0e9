import AppAttest
import Gateway
import KeyAttestation
import PlayIntegrity
import Policy

/// Counts evidence that may show a change at Apple or Google, and tells the operator what to add.
///
/// Anyone can make up a chain. So an alert repeats only digests and algorithms' names, says whether anything vouches
/// for them, and sends the operator to the vendor for what is to be trusted.
struct UnknownEvidence {
    private static let caution: String =
        "Anyone can forge this, so see in attestgate_unknown_evidence_total how many phones send it."

    fileprivate let dependencies: PlatformDependencies

    /// Evidence that Apple has not vouched for names no app that could be believed.
    func note(_ rejection: AppAttestRejection) {
        switch rejection {
        case .unknownRoot(let intermediate):
            raise(
                .unknownRoot, .apple, app: "*", subject: intermediate.hex,
                "No trusted root signed the certificate with SHA-256 \(intermediate.hex). \(Self.caution) "
                    + "If Apple has published a new root, download it from Apple and list it in `extra_roots.apple`, "
                    + "or for receipts in `extra_roots.apple_receipts`.")
        case .unknownAlgorithm(let name): note(algorithm: name, .apple, app: "*")
        default: break
        }
    }

    func note(_ rejection: AttestedKeyRejection, in chain: [Bytes], package: String) {
        switch rejection {
        case .untrusted(.unknownRoot):
            // Every emulator has a root of its own, and does not claim to be hardware.
            guard let leaf = try? Certificate(der: chain[0]), let key = try? KeyDescription(of: leaf),
                key.securityLevel != .software, let root = chain.last?.sha256.hex
            else { return }
            raise(
                .unknownRoot, .android, app: app(with: package), subject: root,
                "A key attestation ends at an unknown certificate, with SHA-256 \(root). \(Self.caution) "
                    + "If Google has published it as a root, download it from Google and list it in `extra_roots.google`."
            )
        case .untrusted(.unknownAlgorithm(let name)): note(algorithm: name, .android, app: app(with: package))
        case .mismatch(.wrongCertificate(_, let seen)):
            let digests = Self.names(of: seen)
            raise(
                .unknownCertificate, .android, app: app(with: package), subject: digests,
                "A genuine phone runs \(package) signed with the certificate \(digests). It may be a repackaged copy. "
                    + "Only if Play Console lists it among your app signing certificates, add it to `certificates`.")
        default: break
        }
    }

    /// A wrong certificate comes here only from a verdict in which Play recognises the app.
    func note(_ rejection: PlayIntegrityRejection, package: String) {
        switch rejection {
        case .wrongCertificate(_, let seen) where !seen.isEmpty:
            let digests = Self.names(of: seen)
            raise(
                .unknownPlayCertificate, .android, app: app(with: package), subject: digests,
                "Play recognises \(package) signed with the certificate \(digests), and those phones are refused. "
                    + "Find it in Play Console, and add it to `certificates`.")
        case .unknownAlgorithm(let name): note(algorithm: name, .android, app: app(with: package))
        default: break
        }
    }

    private func note(algorithm: String, _ platform: Platform, app: String) {
        raise(
            .unknownAlgorithm, platform, app: app, subject: algorithm,
            "Evidence uses the algorithm \(algorithm), which this version cannot check. \(Self.caution) "
                + "If many do, upgrade attestgate. Meanwhile `attestgate override` lets them in.")
    }

    private func raise(_ cause: AlertCause, _ platform: Platform, app: String, subject: String, _ detail: String) {
        dependencies.counters.count(.unknownEvidence, platform.rawValue, cause.rawValue)
        dependencies.alerts?.raise(cause, app: app, subject: subject, detail)
    }

    private func app(with package: String) -> String {
        dependencies.policy.apps.first { $0.android?.package == package }?.name ?? "*"
    }

    private static func names(of digests: [Bytes]) -> String {
        digests.prefix(4).map { $0.prefix(32).hex }.joined(separator: " or ")
    }
}

extension PlatformDependencies {
    var unknownEvidence: UnknownEvidence { UnknownEvidence(dependencies: self) }
}
