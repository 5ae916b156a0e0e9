import HTTP
import Net
import PlayIntegrity
import Policy

/// Turns the files that a policy names into keys, roots and TLS settings. Each failure is noted at its place.
struct FileLoader {
    private(set) var errors: PolicyError = PolicyError()

    private mutating func attempt<Value>(at position: Position?, _ load: () throws -> Value) -> Value? {
        do { return try load() } catch {
            errors.add("\(error)", at: position ?? .nowhere)
            return nil
        }
    }

    private mutating func read<Value>(_ file: FileReference, fix: String, _ parse: (Bytes) throws -> Value?) -> Value? {
        attempt(at: file.position) {
            let bytes: Bytes
            do { bytes = try File.read(file.path) } catch { throw OperatorError("\(error); \(fix)") }
            guard let value = try parse(bytes) else { throw OperatorError("\(file.path) holds something else; \(fix)") }
            return value
        }
    }

    mutating func p256Key(_ file: FileReference) -> PrivateKey? {
        read(file, fix: "give a P-256 private key in PEM, such as Apple's .p8 file or one from `attestgate keygen`") {
            (try? PrivateKey(pem: $0)).flatMap { $0.p256 == nil ? nil : $0 }
        }
    }

    /// Nil when the policy names none.
    mutating func roots(_ files: [FileReference]) -> [Certificate]? {
        guard !files.isEmpty else { return nil }
        return files.flatMap { file in
            read(file, fix: "give certificates in PEM") {
                (try? Certificate.all(inPEM: $0.text)).flatMap { $0.isEmpty ? nil : $0 }
            } ?? []
        }
    }

    mutating func playAccess(_ android: App.Android, _ vendors: Policy.Vendors) -> (
        ClassicTokenOpener?, GoogleCredentials?
    ) {
        let opener = android.classicKeys.flatMap { keys in
            attempt(at: keys.position) {
                do {
                    return try ClassicTokenOpener(decryptionKey: keys.decryption, verificationKey: keys.verification)
                } catch {
                    throw OperatorError("\(error); copy both keys from the file that Play Console gives")
                }
            }
        }
        switch android.credentials {
        case nil: return (opener, nil)
        case .keyFile(let file):
            return (opener, read(file, fix: "give the service account's JSON key", GoogleCredentials.init(keyFile:)))
        case .metadataService:
            let usual = "http://" + (environmentVariable("GCE_METADATA_HOST") ?? "metadata.google.internal")
            return (opener, GoogleCredentials(metadataOrigin: vendors.googleMetadataURL?.origin ?? usual))
        }
    }

    mutating func serverSettings(_ policy: Policy) -> ServerSettings {
        var settings = ServerSettings()
        let limits = policy.limits
        // Each is tried alone first, so that a failure is told at its own line.
        let identities = policy.certificates.filter { files in
            attempt(at: files.certificate.position) { try TLSServer(files.identity) } != nil
        }
        .map(\.identity)
        settings.tls = identities.first.flatMap { try? TLSServer($0, others: Array(identities.dropFirst())) }
        if settings.tls == nil, let first = policy.certificates.first, errors.isEmpty {
            errors.add("the certificates changed while they were read; try again", at: first.certificate.position)
        }
        settings.proxyProtocolPeers = policy.usesProxyProtocol ? policy.trustedProxies : nil
        settings.maximumConnections = limits.connections
        settings.maximumHeadSize = limits.maxHeaderSize
        settings.maximumStreams = limits.streams
        settings.headTimeout = limits.headerTimeout
        settings.idleTimeout = limits.idleTimeout
        settings.sendTimeout = limits.sendTimeout
        return settings
    }

    mutating func client(_ tls: ClientTLS, http2: Bool = false) -> TLSClient? {
        attempt(at: (tls.authority ?? tls.identity?.certificate)?.position) {
            try TLSClient(
                authorityPath: tls.authority?.path, identity: tls.identity?.identity, serverName: tls.serverName,
                http2: http2)
        }
    }

    mutating func upstreamSettings(_ upstream: UpstreamPolicy) -> UpstreamSettings {
        var settings = UpstreamSettings(addresses: upstream.urls)
        if upstream.urls.contains(where: \.isSecure) {
            settings.tls = client(upstream.tls)
            if upstream.usesHTTP2 { settings.tlsForHTTP2 = client(upstream.tls, http2: true) }
        }
        settings.usesHTTP2 = upstream.usesHTTP2
        settings.healthCheck = upstream.healthCheck
        settings.resolveEvery = upstream.dnsRefresh
        settings.connectTimeout = upstream.connectTimeout
        settings.sendTimeout = upstream.timeout
        settings.idleTimeout = upstream.idleTimeout
        settings.maximumAge = upstream.maxConnectionAge
        return settings
    }
}

extension CertificateFiles {
    fileprivate var identity: TLSIdentity { TLSIdentity(certificatePath: certificate.path, keyPath: key.path) }
}
