import Primitives

/// One thing that a simulated phone gets wrong, on request.
package enum Defect: String, CaseIterable, Sendable {
    // Either platform.
    case untrustedRoot = "untrusted-root"
    case badSignature = "bad-signature"
    case wrongBinding = "wrong-binding"
    case wrongApp = "wrong-app"
    /// Signed again by someone else: another team on Apple, another certificate on Android.
    case resigned
    case expiredCertificate = "expired-certificate"
    case wrongKey = "wrong-key"

    // Apple.
    case counterNotZero = "counter-not-zero"
    case unknownEnvironment = "unknown-environment"
    case untrustedReceipt = "untrusted-receipt"
    case unmarkedReceiptSigner = "unmarked-receipt-signer"
    case staleReceipt = "stale-receipt"
    case receiptForOtherKey = "receipt-for-other-key"
    case receiptForOtherApp = "receipt-for-other-app"
    case receiptForOtherHash = "receipt-for-other-hash"
    /// Signs as WebAuthn would, with one hash fewer.
    case singleHash = "single-hash"

    // Android.
    case softwareKey = "software-key"
    case importedKey = "imported-key"
    /// Uses its attested key to certify another, with claims of its own.
    case extendedChain = "extended-chain"
    case falseStrongBox = "false-strongbox"
    case unknownPackage = "unknown-package"
    case staleVerdict = "stale-verdict"
}

/// A phone's hardware and platform services.
package protocol SimulatedDevice: AnyObject {
    var sessionKey: PrivateKey { get }
    var defect: Defect? { get set }
    /// The member of a renewal's body that holds evidence.
    var evidenceMember: String? { get }
    /// For the claim `device_token`.
    var deviceToken: String? { get }

    func enrolment(challenge: String) throws -> JSON
    /// An assertion or an integrity token over `binding`.
    func evidence(over binding: Bytes) throws -> String
}

extension SimulatedDevice {
    package var deviceToken: String? { nil }
    package var thumbprint: String { sessionKey.p256?.thumbprint ?? "" }

    func hash(of binding: Bytes) -> Bytes { (defect == .wrongBinding ? binding + [0] : binding).sha256 }

    /// The genuine issuer's name with another key, when the defect is a bad signature.
    func signing(as issuer: Issuer) throws -> Issuer {
        defect == .badSignature
            ? Issuer(key: try PrivateKey(generating: .p256), certificate: issuer.certificate) : issuer
    }
}

/// A simulator or CI job with a debug credential.
package final class DebugDevice: SimulatedDevice {
    package let sessionKey: PrivateKey
    package var defect: Defect?
    package var evidenceMember: String? { nil }
    private let credential: String

    package init(credential: String, sessionKey: PrivateKey? = nil) throws {
        self.credential = credential
        self.sessionKey = try sessionKey ?? PrivateKey(generating: .p256)
    }

    package func enrolment(challenge: String) throws -> JSON {
        .of(["platform": "debug", "credential": try evidence(over: [])])
    }
    package func evidence(over binding: Bytes) throws -> String { defect == nil ? credential : credential + "x" }
}

/// A device that can give no evidence, such as a Fire tablet or an old Mac. A script is no different.
package final class UnattestedDevice: SimulatedDevice {
    package let sessionKey: PrivateKey
    package var defect: Defect?
    package var evidenceMember: String? { nil }
    private let app: String

    package init(app: String = "shop", sessionKey: PrivateKey? = nil) throws {
        self.app = app
        self.sessionKey = try sessionKey ?? PrivateKey(generating: .p256)
    }

    package func enrolment(challenge: String) throws -> JSON {
        .of(["platform": "unattested", "app": defect == .wrongApp ? app + ".other" : app])
    }

    package func evidence(over binding: Bytes) throws -> String { "none" }
}
