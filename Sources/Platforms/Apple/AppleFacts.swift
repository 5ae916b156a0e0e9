import AppAttest
import Policy

/// Verified evidence in the policy's words.
extension Facts {
    package init(_ launch: LaunchDetails) {
        self.init()
        let names: [UInt32: String] = [
            2: "testflight", 3: "development", 4: "app_store", 5: "enterprise", 6: "developer_id",
        ]
        set(.launch, launch.validationCategory.map { names[$0] ?? "other" })
        set(.bundleVersion, launch.bundleVersion)
    }

    package init(_ attestation: VerifiedAttestation) {
        self.init(attestation.launch)
        set(.environment, attestation.environment.rawValue)
        set(.os, attestation.platform)
        set(.osVersion, attestation.osVersion)
        set(.macSecure, attestation.isSecureMac)
    }
}

extension Failure {
    package convenience init(_ rejection: AppAttestRejection) {
        let code: RefusalCode =
            switch rejection {
            case .nonceMismatch: .bindingMismatch
            case .wrongApp: .appMismatch
            case .counterNotIncreasing: .counterStale
            case .malformed, .untrustedChain, .unknownRoot, .unknownAlgorithm, .keyMismatch, .counterNotZero,
                .unknownEnvironment, .badSignature,
                .receiptInvalid, .receiptMismatch, .receiptStale:
                .evidenceInvalid
            }
        self.init(code, rejection.reason, rejection.description)
    }
}
