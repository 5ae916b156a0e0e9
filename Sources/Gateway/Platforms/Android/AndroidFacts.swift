import KeyAttestation
import PlayIntegrity
import Policy

/// Verified evidence in the policy's words.
extension Facts {
    /// Stored in place of `patch_age`, which grows with time.
    private static let patchLevel: String = "patch_level"
    static let keyAttestationNames: [String] = Fact.fromKeyAttestation.map(\.rawValue) + [patchLevel]

    package init(_ verdict: Verdict) {
        self.init()
        self[.device] = verdict.deviceLabels
        self[.accessRisk] = verdict.appsDetected
        set(.app, verdict.appRecognition)
        set(.license, verdict.licensing)
        set(.versionCode, verdict.versionCode)
        set(.sdkVersion, verdict.sdkVersion)
        set(.playProtect, verdict.playProtect)
        set(.activity, verdict.deviceActivity)
        set(.testing, verdict.isTestingResponse)
    }

    package init(_ chain: VerifiedChain, level: SecurityLevel) {
        self.init()
        let root = chain.key.rootOfTrust
        let states: [KeyDescription.BootState: String] = [.verified: "verified", .selfSigned: "self_signed"]
        set(.key, level == .strongBox ? "strongbox" : "tee")
        set(.boot, root.flatMap { $0.isLocked ? states[$0.bootState] : nil } ?? "unverified")
        set(.bootKey, root.flatMap { $0.bootKey.isEmpty ? nil : $0.bootKey.hex })
        set(.provisioning, chain.provisioning?.rawValue)
        values[Self.patchLevel] = chain.key.osPatchLevel.map { [String($0)] }
    }

    /// Turns the stored patch month into days since its first day.
    package mutating func age(at now: Timestamp) {
        guard let level = values.removeValue(forKey: Self.patchLevel)?.first.flatMap({ Int($0) }) else { return }
        let month = level > 999_999 ? level / 100 : level
        let start = Timestamp(year: month / 100, month: month % 100, day: 1)
        set(.patchAge, start.map { max(0, (now - $0).milliseconds / 86_400_000) })
    }

    /// Every verdict says whether it is a testing one.
    var hasVerdict: Bool { !self[.testing].isEmpty }
    var hasDeviceLabel: Bool { self[.device].contains { $0.hasPrefix("MEETS_") } }
}

extension Failure {
    convenience init(_ rejection: PlayIntegrityRejection) {
        let code: RefusalCode =
            switch rejection {
            case .bindingMismatch: .bindingMismatch
            case .wrongPackage, .wrongCertificate: .appMismatch
            case .malformed, .undecryptable, .badSignature, .stale: .evidenceInvalid
            }
        self.init(code, rejection.reason, rejection.description)
    }

    package convenience init(_ rejection: KeyAttestationRejection) {
        let code: RefusalCode =
            switch rejection {
            case .challengeMismatch: .bindingMismatch
            case .wrongPackage, .wrongCertificate: .appMismatch
            case .unidentifiedApp: .appUnidentified
            case .unreadable, .malformed, .incompleteChain, .unknownRoot, .badSignature, .extensionNotOnlyInLeaf,
                .issuerNameMismatch, .notYetValid, .expired, .revoked, .notHardwareBacked:
                .evidenceInvalid
            }
        self.init(code, rejection.reason, rejection.description)
    }
}
