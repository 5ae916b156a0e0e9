/// The cryptography of sealed proofs. All of it is done in memory.
public protocol AttestGateSealing: Sendable {
    /// Makes a P-256 key for one key agreement. The handle is never stored; the public key is the 65-byte point.
    func makeAgreementKey() throws -> (handle: Data, publicKey: Data)
    /// The 32 bytes of ECDH between that key and another's 65-byte point.
    func sharedSecret(of handle: Data, with publicKey: Data) throws -> Data
    /// AES-256-GCM.
    func decrypt(_ ciphertext: Data, tag: Data, key: Data, nonce: Data, authenticating header: Data) throws -> Data
    /// HMAC with SHA-256.
    func hmacSHA256(_ message: Data, key: Data) -> Data
}

/// Makes proofs with the key that came with one token, in place of the session key. It is never stored.
struct Seal: Sendable {
    private static let header: String = #"{"typ":"sealed+jwt","alg":"HS256"}"#.data.base64URL

    let methods: [String]
    fileprivate let key: Data
    fileprivate let sealing: any AttestGateSealing

    func proof(method: String, url: URL, claims: [String: String], at date: Date) throws -> String {
        let input = Self.header + "." + (try Signer.payload(method: method, url: url, claims: claims, at: date))
        return input + "." + sealing.hmacSHA256(input.data, key: key).base64URL
    }
}

/// The key to which the gateway encrypts one token's seal key.
struct SealRequest {
    /// The proof's `epk`.
    let jwk: [String: String]
    private let handle: Data
    private let sealing: any AttestGateSealing
    private let keys: any AttestGateKeys

    /// Nil if the platform cannot seal.
    init?(_ platform: AttestGatePlatform) {
        guard let sealing = platform.sealing, let key = try? sealing.makeAgreementKey() else { return nil }
        jwk = Signer.jwk(of: key.publicKey)
        handle = key.handle
        self.sealing = sealing
        keys = platform.keys
    }

    /// Reads the `seal` member of a token reply. Nil if there is none or it does not open: requests are then signed.
    func open(_ member: Any?) -> Seal? {
        guard let offer = member as? [String: Any], let methods = offer["methods"] as? [String],
            let key = (offer["key"] as? String).flatMap(decrypt), key.count == 32
        else { return nil }
        return Seal(methods: methods, key: key, sealing: sealing)
    }

    /// A compact JWE with `ECDH-ES` and `A256GCM`. Any other kind fails the check of its tag.
    private func decrypt(_ compact: String) -> Data? {
        let segments = compact.split(separator: ".", omittingEmptySubsequences: false)
        let parts = segments.compactMap(Data.init(base64URL:))
        guard segments.count == 5, parts.count == 5, let sender = parts[0].jsonObject["epk"] as? [String: String],
            let x = Data(base64URL: (sender["x"] ?? "")[...]), let y = Data(base64URL: (sender["y"] ?? "")[...]),
            let secret = try? sealing.sharedSecret(of: handle, with: Data([4]) + x + y)
        else { return nil }
        return try? sealing.decrypt(
            parts[3], tag: parts[4], key: contentKey(from: secret), nonce: parts[2],
            authenticating: Data(segments[0].utf8))
    }

    /// RFC 7518, 4.6.2: round one, the secret, the algorithm's name, two empty parties, and the key's size in bits.
    private func contentKey(from secret: Data) -> Data {
        let parts = [
            Data([0, 0, 0, 1]), secret, Data([0, 0, 0, 7]), "A256GCM".data, Data(count: 8), Data([0, 0, 1, 0]),
        ]
        return keys.sha256(Data(parts.joined()))
    }
}
