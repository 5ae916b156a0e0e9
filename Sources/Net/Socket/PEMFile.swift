import CTLS
import Primitives

/// Loads certificates and keys into a TLS context. OpenSSL's own file readers take neither UTF-16 nor every byte order mark.
enum PEMFile {
    /// False unless the file holds a chain, leaf first.
    static func useChain(at path: String, in context: OpaquePointer) -> Bool {
        forEachCertificate(at: path) { index, certificate in
            index == 0
                ? SSL_CTX_use_certificate(context, certificate) == 1 : shim_add_to_chain(context, certificate) == 1
        }
    }

    static func trustAuthorities(at path: String, in context: OpaquePointer) -> Bool {
        forEachCertificate(at: path) { X509_STORE_add_cert(SSL_CTX_get_cert_store(context), $1) == 1 }
    }

    /// False unless the file holds the unencrypted key of the context's certificate.
    static func useKey(at path: String, in context: OpaquePointer) -> Bool {
        withReader(at: path) { reader in
            guard let key = PEM_read_bio_PrivateKey(reader, nil, { _, _, _, _ in 0 }, nil) else { return false }
            defer { EVP_PKEY_free(key) }
            return SSL_CTX_use_PrivateKey(context, key) == 1 && SSL_CTX_check_private_key(context) == 1
        }
    }

    static func forEachCertificate(at path: String, _ use: (Int, OpaquePointer) -> Bool) -> Bool {
        withReader(at: path) { reader in
            var count = 0
            while let certificate = PEM_read_bio_X509_AUX(reader, nil, { _, _, _, _ in 0 }, nil) {
                defer { X509_free(certificate) }
                guard use(count, certificate) else { return false }
                count += 1
            }
            guard count > 0, shim_is_end_of_pem() else { return false }
            ERR_clear_error()
            return true
        }
    }

    private static func withReader(at path: String, _ read: (OpaquePointer?) -> Bool) -> Bool {
        guard let text = try? File.readDecoded(path, limit: 16 << 20) else { return false }
        return text.withUnsafeBytes { bytes in
            let reader = BIO_new_mem_buf(bytes.baseAddress, Int32(bytes.count))
            defer { BIO_free(reader) }
            return reader != nil && read(reader)
        }
    }
}
