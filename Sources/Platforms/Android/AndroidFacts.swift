import KeyAttestation
import PlayIntegrity
import Policy

/// Verified evidence in the policy's words.
extension Facts {
    /// Stored in place of `patch_age`, which grows with time.
    private static let patchLevel: String = "patch_level"
    /// When the chain showed that level, in seconds.
    private static let patchSeenAt: String = "patch_seen_at"
    /// Vendors ship a month's patch up to this long before it.
    private static let earliestPatch: TimeSpan = .days(62)
    static let keyAttestationNames: [String] =
        Fact.fromKeyAttestation.map(\.rawValue) + [patchLevel, patchSeenAt, chainFaultName]

    package init(_ verdict: Verdict) {
        self.init()
        self[.device] = verdict.deviceLabels
        self[.accessRisk] = verdict.appsDetected
        set(.app, verdict.appRecognition)
        set(.license, verdict.licensing)
        set(.versionCode, verdict.versionCode.flatMap { $0 >= 0 ? $0 : nil })
        set(.sdkVersion, verdict.sdkVersion.flatMap { (1...200).contains($0) ? $0 : nil })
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
        set(.attestationKey, chain.attestationCertificate.publicKeyInfo.sha256.hex)
        set(.certificatesIssued, chain.certificatesIssued)
        let device = StatedDevice(chain.key)
        for fact in StatedDevice.facts { set(fact, device[fact]) }
        values[Self.patchLevel] = chain.key.osPatchLevel.map { [String($0)] }
    }

    var patchSeenAt: Timestamp? {
        get { values[Self.patchSeenAt]?.first.flatMap { Int($0) }.map(Timestamp.init(seconds:)) }
        set { values[Self.patchSeenAt] = newValue.map { [String($0.seconds)] } }
    }

    /// Turns the stored patch month into days since its first day. A month far ahead of when it was seen means nothing.
    package mutating func age(at now: Timestamp) {
        let seenAt = patchSeenAt ?? now
        patchSeenAt = nil
        guard let level = values.removeValue(forKey: Self.patchLevel)?.first.flatMap({ Int($0) }) else { return }
        let month = level > 999_999 ? level / 100 : level
        guard let start = Timestamp(year: month / 100, month: month % 100, day: 1), start - seenAt <= Self.earliestPatch
        else { return }
        set(.patchAge, max(0, (now - start).milliseconds / 86_400_000))
    }

    /// Every verdict says whether it is a testing one.
    var hasVerdict: Bool { !self[.testing].isEmpty }
    var hasDeviceLabel: Bool { self[.device].contains { $0.hasPrefix("MEETS_") } }
}

extension StatedDevice {
    init(_ key: KeyDescription) {
        // Two digits each, as 80100 for 8.1. Some phones write 0.
        let version = key.osVersion.flatMap { number -> String? in
            guard (10000..<1_000_000).contains(number) else { return nil }
            var parts = [number / 10000, number / 100 % 100, number % 100]
            while parts.last == 0 { parts.removeLast() }
            return parts.map(String.init).joined(separator: ".")
        }
        self.init { $0 == .manufacturer ? key.manufacturer : $0 == .model ? key.model : version }
    }
}

extension Failure {
    convenience init(_ rejection: PlayIntegrityRejection) {
        let code: RefusalCode =
            switch rejection {
            case .bindingMismatch: .bindingMismatch
            case .wrongPackage, .wrongCertificate: .appMismatch
            case .malformed, .unknownAlgorithm, .undecryptable, .badSignature, .stale: .evidenceInvalid
            }
        self.init(code, rejection.reason, rejection.description)
    }

    package convenience init(_ rejection: KeyAttestationRejection) {
        let code: RefusalCode =
            switch rejection {
            case .challengeMismatch: .bindingMismatch
            case .wrongPackage, .wrongCertificate: .appMismatch
            case .unidentifiedApp: .appUnidentified
            case .unreadable, .malformed, .incompleteChain, .unknownRoot, .unknownAlgorithm, .badSignature,
                .extensionNotOnlyInLeaf,
                .issuerNameMismatch, .notYetValid, .expired, .revoked, .notHardwareBacked:
                .evidenceInvalid
            }
        self.init(code, rejection.reason, rejection.description)
    }
}
