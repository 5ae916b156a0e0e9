// The only code that needs Apple's SDK.
#if canImport(DeviceCheck)
    import CryptoKit
    import DeviceCheck
    import Security

    extension AttestGate {
        /// A client on this device's App Attest, Secure Enclave and Keychain, which starts in the background.
        /// Give an app and its extensions the same `accessGroup` to let them share one install.
        public static func start(_ configuration: Configuration, accessGroup: String? = nil) -> AttestGate {
            let gate = AttestGate(configuration, platform: .device(accessGroup: accessGroup))
            Task { await gate.start() }
            return gate
        }
    }

    extension Platform {
        /// This device's App Attest, Secure Enclave and Keychain.
        public static func device(accessGroup: String? = nil) -> Platform {
            Platform(appAttest: DeviceCheckService(), keys: EnclaveKeys(), storage: Keychain(accessGroup: accessGroup))
        }
    }

    private struct DeviceCheckService: AppAttesting {
        var isSupported: Bool { DCAppAttestService.shared.isSupported }

        func generateKey() async throws -> String {
            try await translating { try await DCAppAttestService.shared.generateKey() }
        }

        func attestKey(_ keyID: String, clientDataHash: Data) async throws -> Data {
            try await translating {
                try await DCAppAttestService.shared.attestKey(keyID, clientDataHash: clientDataHash)
            }
        }

        func generateAssertion(_ keyID: String, clientDataHash: Data) async throws -> Data {
            try await translating {
                try await DCAppAttestService.shared.generateAssertion(keyID, clientDataHash: clientDataHash)
            }
        }

        private func translating<Value>(_ call: () async throws -> Value) async throws -> Value {
            do { return try await call() } catch let error as DCError {
                throw AppAttestError(rawValue: error.code.rawValue) ?? .unknownSystemFailure
            }
        }
    }

    /// A simulator has no Secure Enclave, so there, and only there, the key is in software.
    private struct EnclaveKeys: SessionKeys {
        #if targetEnvironment(simulator)
            func makeKey() -> Data { P256.Signing.PrivateKey().rawRepresentation }

            private func key(_ handle: Data) throws -> P256.Signing.PrivateKey { try .init(rawRepresentation: handle) }
        #else
            /// By default the key works from the first unlock on, and on this device only.
            func makeKey() throws -> Data { try SecureEnclave.P256.Signing.PrivateKey().dataRepresentation }

            private func key(_ handle: Data) throws -> SecureEnclave.P256.Signing.PrivateKey {
                try .init(dataRepresentation: handle)
            }
        #endif

        func publicKey(of handle: Data) throws -> Data { try key(handle).publicKey.x963Representation }
        func sign(_ message: Data, with handle: Data) throws -> Data {
            try key(handle).signature(for: message).rawRepresentation
        }
        func sha256(_ message: Data) -> Data { Data(SHA256.hash(data: message)) }
    }

    private struct Keychain: InstallStorage {
        let accessGroup: String?

        private func query(_ name: String) -> [String: Any] {
            var query: [String: Any] = [
                kSecClass as String: kSecClassGenericPassword, kSecAttrService as String: "attestgate",
                kSecAttrAccount as String: name,
                kSecUseDataProtectionKeychain as String: true,
            ]
            query[kSecAttrAccessGroup as String] = accessGroup
            return query
        }

        func read(_ name: String) throws -> Data? {
            var found: CFTypeRef?
            let status = SecItemCopyMatching(
                query(name).merging([kSecReturnData as String: true]) { $1 } as CFDictionary, &found)
            if status != errSecItemNotFound { try check(status) }
            return found as? Data
        }

        func write(_ value: Data?, to name: String) throws {
            guard let value else {
                let status = SecItemDelete(query(name) as CFDictionary)
                return try check(status == errSecItemNotFound ? errSecSuccess : status)
            }
            let attributes: [String: Any] = [
                kSecValueData as String: value,
                kSecAttrAccessible as String: kSecAttrAccessibleAfterFirstUnlockThisDeviceOnly,
            ]
            let status = SecItemUpdate(query(name) as CFDictionary, attributes as CFDictionary)
            try check(
                status == errSecItemNotFound
                    ? SecItemAdd(query(name).merging(attributes) { $1 } as CFDictionary, nil) : status)
        }

        private func check(_ status: OSStatus) throws {
            guard status == errSecSuccess else { throw AttestGateError.failed("the Keychain answered \(status)") }
        }
    }
#endif
