import COpenSSL
import CPOSIX

/// A P-256 key that stays in an HSM or a KMS, reached through OpenSSL's PKCS #11 provider or, lacking that, its engine.
///
/// Every call blocks, perhaps for ever, and loads the vendor's code. So only the signing helper's process makes them.
package final class DeviceKey: @unchecked Sendable {
    package let publicKey: P256PublicKey
    private let handle: OpaquePointer
    /// The provider's library context; nil for the default one.
    private let library: OpaquePointer?

    /// `uri` holds neither the PIN nor the module's path.
    package init(uri: String, pin: String?, modulePath: String?) throws {
        if let modulePath {
            for name in ["PKCS11_PROVIDER_MODULE", "PKCS11_MODULE_PATH"] { setenv(name, modulePath, 1) }
        }
        // A module that itself uses OpenSSL can deadlock with the provider, unless that has a context of its own.
        let isConfigured = OSSL_PROVIDER_available(nil, "pkcs11") == 1
        let own = isConfigured ? nil : OSSL_LIB_CTX_new()
        let hasProvider =
            isConfigured || OSSL_PROVIDER_load(own, "default") != nil && OSSL_PROVIDER_load(own, "pkcs11") != nil
        ERR_clear_error()
        library = hasProvider ? own : nil
        let found = try hasProvider ? Self.fromProvider(uri, pin: pin, in: own) : Self.fromEngine(uri, pin: pin)
        guard let handle = found else { throw Self.failure("the key cannot be opened") }
        var buffer: UnsafeMutablePointer<UInt8>?
        let count = i2d_PUBKEY(handle, &buffer)
        defer { shim_free(buffer) }
        guard let publicKey = P256PublicKey(der: Bytes(UnsafeBufferPointer(start: buffer, count: max(0, Int(count)))))
        else { throw OperatorError("this is no P-256 key, or the device has no public key with the same id") }
        self.publicKey = publicKey
        self.handle = handle
    }

    private static func fromProvider(_ uri: String, pin: String?, in library: OpaquePointer?) throws -> OpaquePointer? {
        guard let pin else { return shim_key_from_store(library, uri) }
        func showsPublicHalf() -> Bool {
            let key = shim_key_from_store(library, uri.replacing("type=private", with: "type=public"))
            defer { EVP_PKEY_free(key) }
            return key != nil
        }
        // The provider gives no reason for a refused login. The public half, which needs none, tells it from an outage.
        let wasThere = showsPublicHalf()
        if let key = shim_key_from_store(library, uri + "?pin-value=" + pin.percentEncoded) { return key }
        guard wasThere, showsPublicHalf() else { return nil }
        throw OperatorError("the device shows the public key alone, so the PIN seems to be incorrect")
    }

    private static func fromEngine(_ uri: String, pin: String?) throws -> OpaquePointer? {
        guard let engine = shim_pkcs11_engine() else {
            throw OperatorError("OpenSSL has no PKCS #11 support: install pkcs11-provider or libengine-pkcs11-openssl")
        }
        return shim_key_from_engine(engine, uri, pin ?? "")
    }

    /// Signs a SHA-256 digest, and gives the 64-byte form that JOSE uses. Threads may call it at once.
    package func sign(digest: Bytes) throws -> Bytes {
        let context = EVP_PKEY_CTX_new_from_pkey(library, handle, nil)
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
