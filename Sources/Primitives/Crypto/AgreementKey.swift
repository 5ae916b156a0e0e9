import COpenSSL

/// A new P-256 key for Diffie-Hellman, which lives only in memory. OpenSSL lets threads share a key that none changes.
package final class AgreementKey: @unchecked Sendable {
    package let publicKey: P256PublicKey
    private let handle: OpaquePointer

    package init() throws {
        let handle = shim_generate_ec("P-256")
        var point = Bytes(zeros: 65)
        var count = 0
        guard let handle, succeeded(EVP_PKEY_get_octet_string_param(handle, "encoded-pub-key", &point, 65, &count)),
            let publicKey = P256PublicKey(point: point)
        else {
            EVP_PKEY_free(handle)
            throw Malformed("OpenSSL cannot generate a key")
        }
        self.handle = handle
        self.publicKey = publicKey
    }

    deinit { EVP_PKEY_free(handle) }

    /// The 32 bytes that only this key's holder and `peer`'s can work out.
    package func sharedSecret(with peer: P256PublicKey) throws -> Bytes {
        guard let imported = PublicKey(peer) else { throw Malformed("the other key is not on P-256") }
        let context = EVP_PKEY_CTX_new_from_pkey(nil, handle, nil)
        defer { withExtendedLifetime(imported) { EVP_PKEY_CTX_free(context) } }
        var secret = Bytes(zeros: 32)
        var count = secret.count
        guard succeeded(EVP_PKEY_derive_init(context)), succeeded(EVP_PKEY_derive_set_peer(context, imported.handle)),
            succeeded(EVP_PKEY_derive(context, &secret, &count)), count == 32
        else { throw Malformed("OpenSSL cannot agree on a key") }
        return secret
    }
}
