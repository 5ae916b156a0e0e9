import COpenSSL

/// A key that checks the signatures of another party's JWTs: RSA of 2,048 to 8,192 bits, P-256 or Ed25519.
/// The key decides which algorithms it answers to, so a token cannot choose a weaker one.
package struct VerificationKey: Sendable {
    package static let maximumCount: Int = 100
    private static let kinds: String = "RSA of 2,048 to 8,192 bits, P-256 or Ed25519"

    /// Its `kid`.
    package let id: String?
    private let key: SignatureChecker
    private let algorithms: [SignatureChecker.Algorithm]

    private init?(info: Bytes, id: String? = nil, algorithm: String? = nil) {
        guard let key = SignatureChecker(info: info) else { return nil }
        self.id = id
        self.key = key
        algorithms = key.algorithms.filter { algorithm == nil || $0.rawValue == algorithm }
        guard !algorithms.isEmpty else { return nil }
    }

    private init?(jwk: JSON) {
        // A key whose private part is published proves nothing.
        guard jwk["d"] == .null, jwk["use"] == .null || jwk["use"].string == "sig",
            jwk["key_ops"] == .null || jwk["key_ops"].strings.contains("verify"),
            jwk["alg"] == .null || jwk["alg"].string != nil, let info = PublicKeyInfo.of(jwk: jwk)
        else { return nil }
        self.init(info: info, id: jwk["kid"].string, algorithm: jwk["alg"].string)
    }

    /// The keys of a JSON Web Key Set, without those that cannot be used or are not for signatures.
    package static func all(inJWKS json: Bytes) throws -> [VerificationKey] {
        guard let listed = try JSON(parsing: json)["keys"].array else { throw Malformed("not a JSON Web Key Set") }
        guard listed.count <= maximumCount else { throw Malformed("the key set has more than \(maximumCount) keys") }
        let keys = listed.compactMap(VerificationKey.init(jwk:))
        guard !keys.isEmpty else { throw Malformed("the key set has no signing key that is \(kinds)") }
        return keys
    }

    /// The public keys in PEM text, and those of its certificates. Each must be usable.
    package static func all(inPEM text: String) throws -> [VerificationKey] {
        let infos =
            try PEM.blocks("PUBLIC KEY", in: text)
            + PEM.blocks("RSA PUBLIC KEY", in: text).map(PublicKeyInfo.of(pkcs1:))
            + Certificate.all(inPEM: text).map(\.publicKeyInfo)
        guard !infos.isEmpty else { throw Malformed("there is no PEM public key or certificate") }
        return try infos.map {
            guard let key = VerificationKey(info: $0) else { throw Malformed("a key is not \(kinds)") }
            return key
        }
    }

    /// Whether this key signed `jws` with RS256, PS256, ES256 or EdDSA. False if the key is not for that algorithm.
    package func verifies(_ jws: JWS, algorithm: String) -> Bool {
        guard let algorithm = algorithms.first(where: { $0.rawValue == algorithm }) else { return false }
        return key.verifies(jws.signature, over: Bytes(jws.signingInput), by: algorithm)
    }
}

/// Writes the DER SubjectPublicKeyInfo that OpenSSL reads.
private enum PublicKeyInfo {
    private static let rsaAlgorithm: Bytes = Bytes(hex: "300d06092a864886f70d0101010500") ?? []
    private static let ed25519Prefix: Bytes = Bytes(hex: "302a300506032b6570032100") ?? []

    static func of(jwk: JSON) -> Bytes? {
        switch jwk["kty"].string {
        case "RSA":
            guard let modulus = integer(jwk["n"]), let exponent = integer(jwk["e"]) else { return nil }
            return of(pkcs1: element(0x30, modulus + exponent))
        case "OKP" where jwk["crv"].string == "Ed25519":
            guard let point = jwk["x"].string?.base64Decoded, point.count == 32 else { return nil }
            return ed25519Prefix + point
        default:
            return P256PublicKey(jwk: jwk)?.der
        }
    }

    static func of(pkcs1 key: Bytes) -> Bytes { element(0x30, rsaAlgorithm + element(3, [0] + key)) }

    private static func integer(_ json: JSON) -> Bytes? {
        guard let digits = json.string?.base64Decoded?.drop(while: { $0 == 0 }), let first = digits.first
        else { return nil }
        return element(2, (first < 0x80 ? [] : [0]) + Bytes(digits))
    }

    private static func element(_ tag: UInt8, _ content: Bytes) -> Bytes {
        guard content.count >= 128 else { return [tag, UInt8(content.count)] + content }
        let length = Bytes(Bytes(bigEndian: UInt64(content.count), count: 8).drop { $0 == 0 })
        return [tag, 0x80 | UInt8(length.count)] + length + content
    }
}

/// OpenSSL's side of a `VerificationKey`. OpenSSL lets threads share a key that none of them changes.
private final class SignatureChecker: @unchecked Sendable {
    enum Algorithm: String {
        case rs256 = "RS256"
        case ps256 = "PS256"
        case es256 = "ES256"
        case edDSA = "EdDSA"
    }

    private let handle: OpaquePointer
    /// Empty for a key of another kind or size.
    let algorithms: [Algorithm]

    init?(info: Bytes) {
        let decoded = info.withUnsafeBufferPointer { buffer in
            var cursor = buffer.baseAddress
            return d2i_PUBKEY(nil, &cursor, buffer.count)
        }
        defer { ERR_clear_error() }
        guard let decoded else { return nil }
        handle = decoded
        if EVP_PKEY_is_a(decoded, "RSA") == 1 {
            // Anyone can sign for the exponent 1, and one beyond 64 bits makes each check slow.
            var exponent = 0
            let isSound = EVP_PKEY_get_size_t_param(decoded, "e", &exponent) == 1 && exponent > 1
            algorithms = isSound && (2048...8192).contains(EVP_PKEY_get_bits(decoded)) ? [.rs256, .ps256] : []
        } else if EVP_PKEY_is_a(decoded, "ED25519") == 1 {
            algorithms = [.edDSA]
        } else {
            algorithms = P256PublicKey(der: info) == nil ? [] : [.es256]
        }
    }

    deinit { EVP_PKEY_free(handle) }

    func verifies(_ signature: Bytes, over message: Bytes, by algorithm: Algorithm) -> Bool {
        guard signature.count == (algorithm == .es256 ? 64 : Int(EVP_PKEY_get_size(handle))) else { return false }
        let signature = algorithm == .es256 ? ECDSASignature.der(fromRaw: signature) : signature
        let hash = algorithm == .edDSA ? nil : HashAlgorithm.sha256.handle
        let context = EVP_MD_CTX_new()
        defer { EVP_MD_CTX_free(context) }
        var options: OpaquePointer?
        guard succeeded(EVP_DigestVerifyInit(context, &options, hash, nil, handle)) else { return false }
        if algorithm == .ps256 {
            guard succeeded(EVP_PKEY_CTX_set_rsa_padding(options, RSA_PKCS1_PSS_PADDING)),
                succeeded(EVP_PKEY_CTX_set_rsa_pss_saltlen(options, RSA_PSS_SALTLEN_DIGEST))
            else { return false }
        }
        return succeeded(EVP_DigestVerify(context, signature, signature.count, message, message.count))
    }
}
