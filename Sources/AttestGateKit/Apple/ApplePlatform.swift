// This folder holds the only code that needs Apple's SDK.
#if canImport(DeviceCheck)
    import DeviceCheck
    import Network
    import Security

    extension AttestGate {
        /// A client on this device's App Attest, Secure Enclave and Keychain, which starts in the background.
        /// Give an app and its extensions the same `accessGroup` to let them share one install.
        /// Pass the app's own `transport`, so that its certificate pinning applies.
        public static func start(
            _ configuration: AttestGateConfiguration, accessGroup: String? = nil,
            transport: any AttestGateTransport = AttestGateURLSessionTransport()
        ) -> AttestGate {
            var platform = AttestGatePlatform.device(accessGroup: accessGroup)
            platform.http = transport
            let gate = AttestGate(configuration, platform: platform)
            Task { await gate.start(keeping: RetryTriggers(for: gate)) }
            return gate
        }
    }

    /// Ends the client's back-off when the app comes to the foreground or the network changes.
    private final class RetryTriggers: @unchecked Sendable {
        /// By their text, since UIKit and AppKit are not linked.
        private static let foreground: [String] = [
            "UIApplicationWillEnterForegroundNotification", "NSApplicationDidBecomeActiveNotification",
        ]

        private let monitor: NWPathMonitor = NWPathMonitor()
        private let observers: [any NSObjectProtocol]

        init(for gate: AttestGate) {
            let retry: @Sendable () -> Void = { [weak gate] in Task { [gate] in await gate?.retryNow() } }
            observers = Self.foreground.map { name in
                NotificationCenter.default.addObserver(forName: .init(name), object: nil, queue: nil) { _ in retry() }
            }
            monitor.pathUpdateHandler = { if $0.status == .satisfied { retry() } }
            monitor.start(queue: .global(qos: .utility))
        }

        deinit {
            monitor.cancel()
            for observer in observers { NotificationCenter.default.removeObserver(observer) }
        }
    }

    extension AttestGatePlatform {
        /// This device's App Attest, Secure Enclave and Keychain.
        public static func device(accessGroup: String? = nil) -> AttestGatePlatform {
            var service: any AppAttesting = NoAppAttest()
            if #available(iOS 14, macOS 11, tvOS 15, watchOS 9, *) { service = DeviceCheckService() }
            #if targetEnvironment(simulator)
                let keys = SoftwareKeys()
            #else
                let keys = EnclaveKeys()
            #endif
            var platform = AttestGatePlatform(
                appAttest: service, keys: keys, storage: Keychain(accessGroup: accessGroup))
            platform.softwareKeys = SoftwareKeys()
            platform.statedDevice = .current
            platform.sealing = CryptoKitSealing()
            return platform
        }
    }

    /// A system from before App Attest.
    private struct NoAppAttest: AppAttesting {
        var isSupported: Bool { false }

        func generateKey() throws -> String { throw AppAttestError.featureUnsupported }
        func attestKey(_: String, clientDataHash: Data) throws -> Data { throw AppAttestError.featureUnsupported }
        func generateAssertion(_: String, clientDataHash: Data) throws -> Data {
            throw AppAttestError.featureUnsupported
        }
    }

    @available(iOS 14, macOS 11, tvOS 15, watchOS 9, *)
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

        func deviceToken() async throws -> Data? {
            DCDevice.current.isSupported ? try await DCDevice.current.generateToken() : nil
        }

        private func translating<Value>(_ call: () async throws -> Value) async throws -> Value {
            do { return try await call() } catch let error as DCError {
                throw AppAttestError(rawValue: error.code.rawValue) ?? .unknownSystemFailure
            }
        }
    }

    private struct Keychain: AttestGateStorage {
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
