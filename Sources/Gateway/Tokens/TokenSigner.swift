import Policy
import Primitives

/// Signs tokens with one P-256 key, wherever it is kept. Tokens are always verified locally.
package protocol TokenSigner: Sendable {
    var publicKey: P256PublicKey { get }
    /// Why it is known that nothing can be signed at the moment.
    var outage: Failure? { get }

    /// The 64 bytes of an ES256 signature. It blocks no loop, and bounds its own wait.
    func sign(_ message: String) async throws(Failure) -> Bytes
}

/// A key in the gateway's memory, which signs at once.
package struct LocalSigner: TokenSigner {
    package let publicKey: P256PublicKey
    private let key: PrivateKey

    package var outage: Failure? { nil }

    package init(_ key: PrivateKey) throws {
        guard let publicKey = key.p256 else { throw OperatorError("this is no P-256 key") }
        self.publicKey = publicKey
        self.key = key
    }

    /// A secret for other uses, which tells nothing of the key.
    var derivedSecret: String { "attestgate seal secret".hmacSHA256(key: key.pem.bytes).base64URL }

    package func sign(_ message: String) throws(Failure) -> Bytes {
        do { return try ECDSASignature.raw(fromDER: key.sign(message)) } catch { throw .unexpected(error) }
    }
}
