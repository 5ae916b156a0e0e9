import COpenSSL

/// The two AES-256 modes that a classic Play Integrity token uses. Each gives nil when a size or check is wrong.
package enum AES256 {
    /// RFC 3394, for a 32-byte key.
    package static func wrap(_ secret: Bytes, key: Bytes) -> Bytes? {
        secret.count == 32 ? Cipher(EVP_aes_256_wrap(), key: key, iv: nil, encrypting: true)?.run(secret) : nil
    }

    package static func unwrap(_ wrapped: Bytes, key: Bytes) -> Bytes? {
        wrapped.count == 40 ? Cipher(EVP_aes_256_wrap(), key: key, iv: nil, encrypting: false)?.run(wrapped) : nil
    }

    package static func seal(_ plain: Bytes, key: Bytes, iv: Bytes, header: Bytes) -> (sealed: Bytes, tag: Bytes)? {
        var tag = Bytes(repeating: 0, count: 16)
        guard iv.count == 12, let cipher = Cipher(EVP_aes_256_gcm(), key: key, iv: iv, encrypting: true),
            cipher.authenticate(header), let sealed = cipher.run(plain), cipher.control(EVP_CTRL_GCM_GET_TAG, &tag)
        else { return nil }
        return (sealed, tag)
    }

    package static func open(_ sealed: Bytes, tag: Bytes, key: Bytes, iv: Bytes, header: Bytes) -> Bytes? {
        var tag = tag
        guard iv.count == 12, tag.count == 16,
            let cipher = Cipher(EVP_aes_256_gcm(), key: key, iv: iv, encrypting: false),
            cipher.control(EVP_CTRL_GCM_SET_TAG, &tag), cipher.authenticate(header)
        else { return nil }
        return cipher.run(sealed)
    }
}

private final class Cipher {
    private let context: OpaquePointer? = EVP_CIPHER_CTX_new()

    init?(_ mode: OpaquePointer?, key: Bytes, iv: Bytes?, encrypting: Bool) {
        EVP_CIPHER_CTX_set_flags(context, EVP_CIPHER_CTX_FLAG_WRAP_ALLOW)
        guard key.count == 32, succeeded(EVP_CipherInit_ex(context, mode, nil, key, iv, encrypting ? 1 : 0))
        else { return nil }
    }

    deinit { EVP_CIPHER_CTX_free(context) }

    func control(_ command: Int32, _ tag: inout Bytes) -> Bool {
        succeeded(EVP_CIPHER_CTX_ctrl(context, command, Int32(tag.count), &tag))
    }

    func authenticate(_ header: Bytes) -> Bool {
        var count: Int32 = 0
        return succeeded(EVP_CipherUpdate(context, nil, &count, header, Int32(header.count)))
    }

    func run(_ input: Bytes) -> Bytes? {
        var output = Bytes(repeating: 0, count: input.count + 16)
        var tail = Bytes(repeating: 0, count: 16)
        var count: Int32 = 0
        var tailCount: Int32 = 0
        guard succeeded(EVP_CipherUpdate(context, &output, &count, input, Int32(input.count))), count >= 0,
            succeeded(EVP_CipherFinal_ex(context, &tail, &tailCount))
        else { return nil }
        return Bytes(output.prefix(Int(count)))
    }
}
