import COpenSSL

/// A signing key. OpenSSL lets threads share a key that none of them changes.
package final class PrivateKey: @unchecked Sendable {
    package enum Kind: Sendable { case p256, p384, rsa2048 }

    private let handle: OpaquePointer
    /// The public half, when this is a P-256 key.
    package let p256: P256PublicKey?

    private init(handle: OpaquePointer?, or failure: String) throws {
        ERR_clear_error()
        guard let handle else { throw Malformed(failure) }
        self.handle = handle
        var point = Bytes(repeating: 0, count: 65)
        var count = 0
        var curve = [CChar](repeating: 0, count: 32)
        let isP256 =
            succeeded(EVP_PKEY_get_group_name(handle, &curve, 32, nil)) && strcmp(curve, "prime256v1") == 0
            && succeeded(EVP_PKEY_get_octet_string_param(handle, "encoded-pub-key", &point, 65, &count))
        p256 = isP256 && count == 65 ? P256PublicKey(point: point) : nil
    }

    package convenience init(generating kind: Kind = .p256) throws {
        let handle = kind == .rsa2048 ? shim_generate_rsa(2048) : shim_generate_ec(kind == .p256 ? "P-256" : "P-384")
        try self.init(handle: handle, or: "OpenSSL cannot generate a key")
    }

    package convenience init(pem: Bytes) throws {
        let handle = pem.withUnsafeBytes { text -> OpaquePointer? in
            guard let source = BIO_new_mem_buf(text.baseAddress, Int32(text.count)) else { return nil }
            defer { BIO_free(source) }
            // Without a callback, OpenSSL would ask for a pass phrase on the terminal.
            return PEM_read_bio_PrivateKey(source, nil, { _, _, _, _ in 0 }, nil)
        }
        try self.init(handle: handle, or: "not an unencrypted PEM private key")
    }

    deinit { EVP_PKEY_free(handle) }

    package var isRSA: Bool { EVP_PKEY_is_a(handle, "RSA") == 1 }

    /// The public half as a DER SubjectPublicKeyInfo.
    package var publicDER: Bytes { p256?.der ?? Self.encoded { i2d_PUBKEY(handle, $0) } }

    /// PKCS #8.
    package var pem: String {
        let info = EVP_PKEY2PKCS8(handle)
        defer { PKCS8_PRIV_KEY_INFO_free(info) }
        return PEM.block("PRIVATE KEY", Self.encoded { i2d_PKCS8_PRIV_KEY_INFO(info, $0) })
    }

    private static func encoded(by write: (UnsafeMutablePointer<UnsafeMutablePointer<UInt8>?>) -> Int32) -> Bytes {
        var buffer: UnsafeMutablePointer<UInt8>?
        let count = write(&buffer)
        defer { shim_free(buffer) }
        return Bytes(UnsafeBufferPointer(start: buffer, count: max(0, Int(count))))
    }

    /// ECDSA (DER) or RSA PKCS #1 v1.5, with SHA-256.
    package func sign(_ message: some ByteSource) throws -> Bytes {
        let context = EVP_MD_CTX_new()
        let message = Bytes(message.slice)
        defer { EVP_MD_CTX_free(context) }
        var count = Int(EVP_PKEY_get_size(handle))
        var signature = Bytes(repeating: 0, count: count)
        guard succeeded(EVP_DigestSignInit(context, nil, HashAlgorithm.sha256.handle, nil, handle)),
            succeeded(EVP_DigestSign(context, &signature, &count, message, message.count))
        else { throw Malformed("OpenSSL cannot sign with this key") }
        return Bytes(signature.prefix(count))
    }
}
