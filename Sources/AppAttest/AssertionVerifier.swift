/// What a genuine assertion establishes. Only `AssertionVerifier` can make one.
public struct VerifiedAssertion: Sendable {
    /// Which of the accepted App IDs made the assertion.
    public let appID: String
    /// Store this atomically, or the assertion can be replayed.
    public let counter: UInt32
    /// Empty unless the ED flag is set: without it, the app itself could have written the extensions.
    public let launch: LaunchDetails
}

/// Verifies App Attest assertions.
public enum AssertionVerifier {
    /// Real assertions are about 200 bytes.
    public static let maximumSize: Int = 2 << 10

    /// Checks the signature, the app and, when `storedCounter` is given, that the counter rose.
    /// Pass nil only if the counter is checked elsewhere, as in a database's own atomic step.
    public static func verify(
        _ assertion: Bytes, clientDataHash: Bytes, publicKey: P256PublicKey, appIDs: [String], storedCounter: UInt32?
    ) throws(AppAttestRejection) -> VerifiedAssertion {
        guard assertion.count <= maximumSize else { throw .malformed("the assertion is too large") }
        let top = try AppAttestRejection.reading { try CBOR(decoding: assertion) }
        guard let signed = top["authenticatorData"]?.bytes, let signature = top["signature"]?.bytes else {
            throw .malformed("not an App Attest assertion")
        }
        let data = try AppAttestRejection.reading { try AuthenticatorData(signed, withCredential: false) }
        // The nonce is the message, so ECDSA hashes it once more.
        let nonce = (signed + clientDataHash).sha256
        guard P256Verifier(publicKey)?.verifies(der: signature, over: nonce) == true else { throw .badSignature }
        guard let appID = appIDs.first(where: { $0.sha256 == data.appIDHash }) else {
            throw .wrongApp(expected: appIDs, claimed: nil)
        }
        if let storedCounter, data.counter <= storedCounter {
            throw .counterNotIncreasing(stored: storedCounter, seen: data.counter)
        }
        return VerifiedAssertion(
            appID: appID, counter: data.counter, launch: data.flagsExtensions ? data.launch : .unreported)
    }
}
