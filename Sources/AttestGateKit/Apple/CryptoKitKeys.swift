#if canImport(DeviceCheck)
    import CryptoKit

    protocol CryptoKitKeys: AttestGateKeys {}

    extension CryptoKitKeys {
        func sha256(_ message: Data) -> Data { Data(SHA256.hash(data: message)) }

        func sha256(parts next: () throws -> Data?) throws -> Data {
            var hash = SHA256()
            while let part = try next() { hash.update(data: part) }
            return Data(hash.finalize())
        }
    }

    struct EnclaveKeys: CryptoKitKeys {
        private typealias Key = SecureEnclave.P256.Signing.PrivateKey

        /// By default the key works from the first unlock on, and on this device only.
        func makeKey() throws -> Data { try Key().dataRepresentation }
        func publicKey(of handle: Data) throws -> Data {
            try Key(dataRepresentation: handle).publicKey.x963Representation
        }
        func sign(_ message: Data, with handle: Data) throws -> Data {
            try Key(dataRepresentation: handle).signature(for: message).rawRepresentation
        }
    }

    /// For a simulator or a Mac with no Secure Enclave. The handle is the key itself, which only the Keychain protects.
    struct SoftwareKeys: CryptoKitKeys {
        private typealias Key = P256.Signing.PrivateKey

        func makeKey() -> Data { Key().rawRepresentation }
        func publicKey(of handle: Data) throws -> Data {
            try Key(rawRepresentation: handle).publicKey.x963Representation
        }
        func sign(_ message: Data, with handle: Data) throws -> Data {
            try Key(rawRepresentation: handle).signature(for: message).rawRepresentation
        }
    }
#endif
