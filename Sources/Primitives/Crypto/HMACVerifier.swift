import COpenSSL

/// Checks HMAC-SHA256 under any key, without setting OpenSSL up anew each time. For one thread at a time.
package final class HMACVerifier {
    private let context: OpaquePointer? = shim_new_hmac_sha256()
    private var expected: Bytes = Bytes(zeros: 32)

    package init() {}

    deinit { EVP_MAC_CTX_free(context) }

    /// Compares in a time that does not depend on where `code` is wrong.
    package func verifies(_ code: Bytes, over message: ByteSlice, key: Bytes) -> Bool {
        var count = 0
        // Given no key, OpenSSL may use the last one.
        guard let context, code.count == 32, !key.isEmpty, succeeded(EVP_MAC_init(context, key, key.count, nil)),
            succeeded(message.withUnsafeBufferPointer { EVP_MAC_update(context, $0.baseAddress, $0.count) }),
            succeeded(EVP_MAC_final(context, &expected, &count, 32))
        else { return false }
        return CRYPTO_memcmp(expected, code, 32) == 0
    }
}
