/// Opens classic integrity tokens with the two keys that Play Console gives for one app.
public struct ClassicTokenOpener: Sendable {
    /// The most bytes that a token may have.
    public static let maximumSize: Int = 32 << 10

    private let decryptionKey: Bytes
    private let verificationKey: P256PublicKey

    /// Takes both keys as Play Console writes them, in base64.
    public init(decryptionKey: String, verificationKey: String) throws(PlayIntegrityRejection) {
        guard let secret = decryptionKey.wrappedBase64Decoded, secret.count == 32 else {
            throw .malformed("the decryption key is not 32 bytes of base64")
        }
        guard let key = verificationKey.wrappedBase64Decoded.flatMap(P256PublicKey.init(der:)) else {
            throw .malformed("the verification key is not a P-256 public key in base64")
        }
        self.decryptionKey = secret
        self.verificationKey = key
    }

    /// Whether the token has the five parts of a classic one. Only Google can read any other.
    public static func looksClassic(_ token: String) -> Bool { token.utf8.count { $0.is(".") } == 4 }

    /// Decrypts (A256KW, A256GCM) and verifies (ES256). A token cannot choose other algorithms.
    public func open(_ token: String) throws(PlayIntegrityRejection) -> Verdict {
        guard token.utf8.count <= Self.maximumSize, Self.looksClassic(token) else {
            throw .malformed("the token is not a compact JWE of at most 32 KiB")
        }
        let segments = token.slice.split(separator: UInt8(ascii: "."), omittingEmptySubsequences: false)
        let parts = segments.compactMap(\.strictBase64URLDecoded)
        let header = try PlayIntegrityRejection.reading { try JWS.object(in: segments[0]) }
        try Self.require("A256KW", in: header["alg"])
        try Self.require("A256GCM", in: header["enc"])
        guard parts.count == 5, header["zip"] == .null, header["crit"] == .null
        else { throw .malformed("the token is not A256KW with A256GCM") }
        guard let key = AES256.unwrap(parts[1], key: decryptionKey),
            let inner = AES256.open(parts[3], tag: parts[4], key: key, iv: parts[2], header: Bytes(segments[0]))
        else { throw .undecryptable }

        let signed = try PlayIntegrityRejection.reading { try JWS(inner) }
        try Self.require("ES256", in: PlayIntegrityRejection.reading { try signed.uncheckedHeader() }["alg"])
        guard P256Verifier(verificationKey).map(signed.isSigned) == true else { throw .badSignature }
        return try Verdict(PlayIntegrityRejection.reading { try signed.payload() })
    }

    /// Only what looks like an algorithm's name is repeated to the operator.
    private static func require(_ algorithm: String, in named: JSON) throws(PlayIntegrityRejection) {
        guard named.string != algorithm else { return }
        guard let name = named.string, (1...24).contains(name.utf8.count), name != name.lowercased(),
            name.utf8.allSatisfy({ $0.isLetter || $0.isDigit || "+-".utf8.contains($0) })
        else { throw .malformed("the token is not in \(algorithm)") }
        throw .unknownAlgorithm(name)
    }
}
