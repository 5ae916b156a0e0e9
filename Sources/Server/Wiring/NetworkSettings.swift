import Gateway
import HTTP
import Net
import Policy

/// The policy's listeners and upstreams in the words of the HTTP layer, with their certificates loaded.
extension FileLoader {
    mutating func serverSettings(_ policy: Policy, asksForCertificates: Bool) -> ServerSettings {
        var settings = ServerSettings()
        // Each is tried alone first, so that a failure is told at its own line.
        let identities = policy.certificates.filter { files in
            areReadable([files.certificate, files.key])
                && attempt(at: files.certificate.position) { try TLSServer(files.identity) } != nil
        }
        .map(\.identity)
        if let first = identities.first {
            settings.tls = attempt(at: policy.certificates.first?.certificate.position) {
                try TLSServer(
                    first, others: Array(identities.dropFirst()), requestsClientCertificate: asksForCertificates)
            }
        }
        settings.proxyProtocolPeers = policy.usesProxyProtocol ? policy.trustedProxies : nil
        settings.maximumConnections = policy.limits.connections
        settings.maximumBufferedBytes = policy.limits.bufferedBytes
        settings.maximumHeadSize = policy.limits.maxHeaderSize
        settings.maximumStreams = policy.limits.streams
        settings.headTimeout = policy.limits.headerTimeout
        settings.idleTimeout = policy.limits.idleTimeout
        settings.sendTimeout = policy.limits.sendTimeout
        return settings
    }

    mutating func client(_ tls: ClientTLS, http2: Bool = false) -> TLSClient? {
        guard areReadable([tls.authority, tls.identity?.certificate, tls.identity?.key]) else { return nil }
        return attempt(at: (tls.authority ?? tls.identity?.certificate)?.position) {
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
        settings.host = upstream.host
        settings.healthCheck = upstream.healthCheck
        settings.healthCheckHeaders = Headers(upstream.headers.setAlways)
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

extension Configuration {
    /// A forward-auth listener is for a proxy nearby, and speaks plain HTTP.
    var forwardAuthServer: ServerSettings {
        var settings = server
        settings.tls = nil
        settings.proxyProtocolPeers = nil
        return settings
    }

    /// A load balancer that sends its PROXY header to the main port may send it with health checks too.
    var adminServer: ServerSettings {
        var settings = ServerSettings()
        settings.maximumConnections = 256
        settings.maximumBufferedBytes = 64 << 20
        settings.proxyProtocolPeers = server.proxyProtocolPeers
        settings.isProxyHeaderOptional = true
        return settings
    }
}
