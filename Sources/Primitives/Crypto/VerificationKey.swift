import COpenSSL

/// The signature algorithms of other parties' JWTs.
package enum JWSAlgorithm: String, Sendable {
    case rs256 = "RS256"
    case rs384 = "RS384"
    case rs512 = "RS512"
    case ps256 = "PS256"
    case ps384 = "PS384"
    case ps512 = "PS512"
    case es256 = "ES256"
    case es384 = "ES384"
    case es512 = "ES512"
    case edDSA = "EdDSA"

    /// RFC 9864 names EdDSA by its curve.
    package init?(name: String) { self.init(rawValue: name == "Ed25519" ? "EdDSA" : name) }

    fileprivate var hash: HashAlgorithm? {
        switch self {
        case .rs256, .ps256, .es256: .sha256
        case .rs384, .ps384, .es384: .sha384
        case .rs512, .ps512, .es512: .sha512
        case .edDSA: nil
        }
    }
}

/// A key that checks the signatures of another party's JWTs. The key decides which algorithms it answers to, so a
/// token cannot choose a weaker one.
package struct VerificationKey: Sendable {
    package static let kinds: String = "RSA of 2,048 to 8,192 bits, P-256, P-384, P-521 or Ed25519"

    /// Its `kid`.
    package let id: String?
    package let algorithms: [JWSAlgorithm]
    private let key: SignatureChecker

    /// `info` is a DER SubjectPublicKeyInfo. With `algorithm`, the key answers to that one alone.
    init(info: Bytes, id: String? = nil, algorithm: String? = nil) throws(Malformed) {
        guard let key = SignatureChecker(info: info), !key.algorithms.isEmpty else {
            throw Malformed("it is not a sound key of \(Self.kinds)")
        }
        self.id = id
        self.key = key
        algorithms = key.algorithms.filter { algorithm == nil || $0 == algorithm.flatMap(JWSAlgorithm.init(name:)) }
        guard !algorithms.isEmpty else {
            throw Malformed("its alg \((algorithm ?? "").clipped(to: 32)) is not one for such a key")
        }
    }

    /// Whether this key signed `jws`. False if the key is not for that algorithm.
    package func verifies(_ jws: JWS, algorithm: String) -> Bool {
        guard let algorithm = JWSAlgorithm(name: algorithm), algorithms.contains(algorithm) else { return false }
        return key.verifies(jws.signature, over: Bytes(jws.signingInput), by: algorithm)
    }
}

/// OpenSSL's side of a `VerificationKey`. OpenSSL lets threads share a key that none of them changes.
private final class SignatureChecker: @unchecked Sendable {
    private let handle: OpaquePointer
    private let curve: PublicKeyInfo.Curve?
    /// Empty for a key of another kind or size.
    let algorithms: [JWSAlgorithm]

    init?(info: Bytes) {
        let decoded = info.withUnsafeBufferPointer { buffer in
            var cursor = buffer.baseAddress
            return d2i_PUBKEY(nil, &cursor, buffer.count)
        }
        defer { ERR_clear_error() }
        guard let decoded else { return nil }
        handle = decoded
        curve = PublicKeyInfo.curves.first { info.starts(with: $0.prefix) }
        if EVP_PKEY_is_a(decoded, "RSA") == 1 {
            // Anyone can sign for the exponent 1, and one beyond 64 bits makes each check slow.
            var exponent = 0
            let isSound = EVP_PKEY_get_size_t_param(decoded, "e", &exponent) == 1 && exponent > 1
            let isStrong = isSound && (2048...8192).contains(EVP_PKEY_get_bits(decoded))
            algorithms = isStrong ? [.rs256, .rs384, .rs512, .ps256, .ps384, .ps512] : []
        } else if EVP_PKEY_is_a(decoded, "ED25519") == 1 {
            algorithms = [.edDSA]
        } else {
            algorithms = curve.map { [$0.algorithm] } ?? []
        }
    }

    deinit { EVP_PKEY_free(handle) }

    func verifies(_ signature: Bytes, over message: Bytes, by algorithm: JWSAlgorithm) -> Bool {
        guard signature.count == curve.map({ 2 * $0.size }) ?? Int(EVP_PKEY_get_size(handle)) else { return false }
        let signature =
            curve.map { PublicKeyInfo.integers([signature[..<$0.size], signature[$0.size...]]) } ?? signature
        let context = EVP_MD_CTX_new()
        defer { EVP_MD_CTX_free(context) }
        var options: OpaquePointer?
        guard succeeded(EVP_DigestVerifyInit(context, &options, algorithm.hash?.handle, nil, handle)) else {
            return false
        }
        if [.ps256, .ps384, .ps512].contains(algorithm) {
            guard succeeded(EVP_PKEY_CTX_set_rsa_padding(options, RSA_PKCS1_PSS_PADDING)),
                succeeded(EVP_PKEY_CTX_set_rsa_pss_saltlen(options, RSA_PSS_SALTLEN_DIGEST))
            else { return false }
        }
        return succeeded(EVP_DigestVerify(context, signature, signature.count, message, message.count))
    }
}
