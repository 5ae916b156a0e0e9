import COpenSSL

/// An RSA or elliptic-curve public key. OpenSSL lets threads share a key that none of them changes.
package final class PublicKey: @unchecked Sendable {
    /// Larger keys would let a peer choose how long a verification takes.
    package static let maximumBits: Int = 4096

    let handle: OpaquePointer

    private static let p256Parameters: PublicKey? = shim_generate_ec("P-256").map(PublicKey.init(handle:))

    private init(handle: OpaquePointer) { self.handle = handle }

    /// Copying the curve from a kept key is some thirty times quicker than decoding DER.
    convenience init?(_ key: P256PublicKey) {
        guard let parameters = Self.p256Parameters, let handle = EVP_PKEY_new() else { return nil }
        self.init(handle: handle)
        guard succeeded(EVP_PKEY_copy_parameters(handle, parameters.handle)),
            succeeded(EVP_PKEY_set1_encoded_public_key(handle, key.point, key.point.count))
        else { return nil }
    }

    /// Reads a DER SubjectPublicKeyInfo; nil for a kind of key that is not supported.
    package static func decode(_ der: Bytes) -> PublicKey? {
        if let key = P256PublicKey(der: der) { return PublicKey(key) }
        let handle = der.withUnsafeBufferPointer { buffer in
            var cursor = buffer.baseAddress
            return d2i_PUBKEY(nil, &cursor, buffer.count)
        }
        ERR_clear_error()
        guard let key = handle.map(PublicKey.init(handle:)), key.isRSA || key.isEC,
            EVP_PKEY_get_bits(key.handle) <= maximumBits
        else { return nil }
        return key
    }

    deinit { EVP_PKEY_free(handle) }

    var isRSA: Bool { EVP_PKEY_is_a(handle, "RSA") == 1 }
    var isEC: Bool { EVP_PKEY_is_a(handle, "EC") == 1 }

    /// Checks ECDSA (DER) or RSA PKCS #1 v1.5.
    package func verifies(_ signature: Bytes, over message: some ByteSource, hash: HashAlgorithm = .sha256) -> Bool {
        let context = EVP_MD_CTX_new()
        let message = Bytes(message.slice)
        defer { EVP_MD_CTX_free(context) }
        return succeeded(EVP_DigestVerifyInit(context, nil, hash.handle, nil, handle))
            && succeeded(EVP_DigestVerify(context, signature, signature.count, message, message.count))
    }
}
