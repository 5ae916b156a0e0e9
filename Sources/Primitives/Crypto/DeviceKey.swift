import COpenSSL
import CPOSIX

/// A P-256 key that stays in an HSM or a KMS, reached through OpenSSL's PKCS #11 provider or, lacking that, its engine.
///
/// Every call blocks, perhaps for ever, and loads the vendor's code. So only the signing helper's process makes them.
package final class DeviceKey: @unchecked Sendable {
    package let publicKey: P256PublicKey
    private let handle: OpaquePointer

    /// `uri` holds neither the PIN nor the module's path.
    package init(uri: String, pin: String?, modulePath: String?) throws {
        if let modulePath {
            for name in ["PKCS11_PROVIDER_MODULE", "PKCS11_MODULE_PATH"] { setenv(name, modulePath, 1) }
        }
        guard let handle = try Self.load(uri, pin: pin) else { throw Self.failure("the key cannot be opened") }
        var buffer: UnsafeMutablePointer<UInt8>?
        let count = i2d_PUBKEY(handle, &buffer)
        defer { shim_free(buffer) }
        guard let publicKey = P256PublicKey(der: Bytes(UnsafeBufferPointer(start: buffer, count: max(0, Int(count)))))
        else { throw OperatorError("this is no P-256 key, or the device has no public key with the same id") }
        self.publicKey = publicKey
        self.handle = handle
    }

    private static func load(_ uri: String, pin: String?) throws -> OpaquePointer? {
        if OSSL_PROVIDER_try_load(nil, "pkcs11", 1) != nil {
            return shim_key_from_store(uri + (pin.map { "?pin-value=" + $0.percentEncoded } ?? ""))
        }
        ERR_clear_error()
        guard let engine = shim_pkcs11_engine() else {
            throw OperatorError("OpenSSL has no PKCS #11 support: install pkcs11-provider or libengine-pkcs11-openssl")
        }
        return shim_key_from_engine(engine, uri, pin ?? "")
    }

    /// Signs a SHA-256 digest, and gives the 64-byte form that JOSE uses. Threads may call it at once.
    package func sign(digest: Bytes) throws -> Bytes {
        let context = EVP_PKEY_CTX_new(handle, nil)
        defer { EVP_PKEY_CTX_free(context) }
        var count = 128
        var signature = Bytes(zeros: count)
        ERR_clear_error()
        guard EVP_PKEY_sign_init(context) == 1, EVP_PKEY_sign(context, &signature, &count, digest, digest.count) == 1
        else { throw Self.failure("the device did not sign") }
        return try ECDSASignature.raw(fromDER: Bytes(signature.prefix(count)))
    }

    /// Only OpenSSL's fixed phrases are told. The text that comes with them may repeat the URI and its PIN.
    private static func failure(_ what: String) -> OperatorError {
        var reasons: [String] = []
        while case let code = ERR_get_error(), code != 0 {
            guard let reason = ERR_reason_error_string(code).map({ String(cString: $0) }) else { continue }
            if !reasons.contains(reason) { reasons.append(reason) }
        }
        return OperatorError(reasons.isEmpty ? what : "\(what) (\(reasons.prefix(3).joined(separator: ", ")))")
    }
}
