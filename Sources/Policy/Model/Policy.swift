import Primitives

/// A whole policy file, checked. Files that it names have not been opened.
package struct Policy: Sendable {
    package enum AccessLog: String, CaseIterable, Sendable { case all, refusals, none }

    package struct Session: Sendable {
        package var ttl: TimeSpan = .minutes(10)
        package var challengeTTL: TimeSpan = .minutes(2)
        /// Those for which a sealed proof stands in for a signed one.
        package var sealedMethods: [String] = []
        /// Goes into every seal key, in place of a secret that is derived from the signing key.
        package var sealSecret: String?
        package var keys: [SessionKey] = []
        /// For the tokens that upstreams get. The gateway itself takes none of them.
        package var upstreamKeys: [FileReference] = []
    }

    package struct Limits: Sendable {
        package var maxSignedBody: Int = 1 << 20
        package var enrollments: Rate = Rate(count: 80, period: .seconds(1))
        package var perAddress: Rate = Rate(count: 600, period: .minutes(1))
        /// Of new installs without evidence, which use up neither of those.
        package var unattested: Rate = Rate(count: 50000, period: .days(1))
        /// Applies only just after the epoch has changed, when every token ends at once.
        package var renewals: Rate = Rate(count: 5000, period: .seconds(1))
        /// On each replica.
        package var proofsPerInstall: Rate = Rate(count: 10000, period: .minutes(10))
        package var heldBodies: Int = 128 << 20
        package var bufferedBytes: Int = 256 << 20
        package var maxHeaderSize: Int = 32 << 10
        package var connections: Int = 12000
        package var requests: Int = 10000
        package var streams: Int = 128
        package var headerTimeout: TimeSpan = .seconds(10)
        package var bodyTimeout: TimeSpan = .seconds(60)
        package var sendTimeout: TimeSpan = .seconds(60)
        package var idleTimeout: TimeSpan = .seconds(90)
    }

    package struct Drain: Sendable {
        /// How long readiness fails before the ports close. Only with an admin listener.
        package var delay: TimeSpan = .seconds(5)
        package var timeout: TimeSpan = .seconds(20)
    }

    package struct Retention: Sendable {
        package var installs: TimeSpan = .days(180)
        package var history: TimeSpan = .days(90)
    }

    package struct Alerts: Sendable {
        package var webhook: HTTPURL?
        package var secret: String?
        package var period: TimeSpan = .hours(1)
        package var fraudMetric: Int = 10
        package var unsupportedPerUser: Int = 5
        package var unsupportedPerApp: Int = 100
    }

    package struct ForwardAuth: Equatable, Sendable {
        package enum Dialect: String, CaseIterable, Sendable { case nginx, traefik, caddy, envoy }

        package var listen: HostPort
        package var dialect: Dialect
        /// The proxy is set up to send the whole body.
        package var bringsBody: Bool
        package var sendsFacts: Bool
    }

    /// Replacements for the built-in roots and addresses.
    package struct Vendors: Sendable {
        package var isSet: Bool = false
        package var appleAttestationRoots: [FileReference] = []
        package var appleReceiptRoots: [FileReference] = []
        package var appleFraudURL: HTTPURL?
        package var appleDeviceCheckURL: HTTPURL?
        package var googleRoots: [FileReference] = []
        package var roots: [FileReference] { appleAttestationRoots + appleReceiptRoots + googleRoots }
        package var googleDecodeURL: HTTPURL?
        package var googleStatusURL: HTTPURL?
        package var googleMetadataURL: HTTPURL?
        package var firebaseKeysURL: HTTPURL?
        package var turnstileURL: HTTPURL?
    }

    /// Roots that are trusted beside the built-in ones.
    package struct ExtraRoots: Sendable {
        package var apple: [FileReference] = []
        package var appleReceipts: [FileReference] = []
        package var google: [FileReference] = []
    }

    /// Changes whenever the text of the policy, or of a file that it includes, does.
    package var revision: String = ""
    /// The same on replicas that judge alike. See `PolicyDigest`.
    package var digest: String = ""
    /// Another policy, which judges the same traffic and changes nothing.
    package var candidate: FileReference?
    package var listen: HostPort = HostPort(host: "127.0.0.1", port: 8080)
    package var admin: Admin?
    /// Nil means one for each core.
    package var workers: Int?
    package var publicURLs: [HTTPURL] = []
    package var trustedProxies: [IPRange] = []
    package var usesProxyProtocol: Bool = false
    package var certificates: [CertificateFiles] = []
    package var store: StorePolicy = .sqlite(path: "")
    package var accessLog: AccessLog = .all
    package var session: Session = Session()
    package var limits: Limits = Limits()
    package var drain: Drain = Drain()
    package var retention: Retention = Retention()
    package var alerts: Alerts = Alerts()
    package var signals: SignalSettings = SignalSettings()
    package var telemetry: Telemetry = Telemetry()
    package var forwardAuth: [ForwardAuth] = []
    package var upstreams: [UpstreamPolicy] = []
    package var apps: [App] = []
    package var callers: [Caller] = []
    package var tiers: Tiers = Tiers([])
    package var routes: RouteTable = RouteTable([])
    package var vendors: Vendors = Vendors()
    package var extraRoots: ExtraRoots = ExtraRoots()

    package func app(named name: String) -> App? { apps.first { $0.name == name } }

    /// Throws where every request comes through a proxy that keeps the body, and the proof must cover that.
    package func checkCanVerify(_ proof: ProofLevel) throws(Failure) {
        if proof >= .signed, upstreams.isEmpty, !forwardAuth.contains(where: \.bringsBody) { throw .bodyUnavailable }
    }

    /// Which pages may read what the gateway itself answers, where no route says. Nil when no app has `web`.
    package var webCORS: Route.CORS? {
        let origins = apps.flatMap { $0.web?.origins ?? [] }
        // A page that sends its cookies can read no answer without this, and the gateway's own depend on no cookie.
        return origins.isEmpty ? nil : Route.CORS(origins: origins, allowsCredentials: true)
    }
}

/// So many in so long.
package struct Rate: Equatable, Sendable, CustomStringConvertible {
    package let count: Int
    package let period: TimeSpan

    package init(count: Int, period: TimeSpan) {
        self.count = count
        self.period = period
    }

    package var description: String {
        let unit = period.description
        return "\(count)/" + (unit.count == 2 && unit.hasPrefix("1") ? String(unit.dropFirst()) : unit)
    }
}

/// A file that the policy names, and where it does so.
package struct FileReference: Equatable, Sendable {
    package let path: String
    package let position: Position
    /// What was written looks like a file's content, so no message may repeat it.
    package let looksLikeSecret: Bool

    package static func == (left: FileReference, right: FileReference) -> Bool { left.path == right.path }
}

package struct CertificateFiles: Equatable, Sendable {
    package let certificate: FileReference
    package let key: FileReference
}

/// How to trust, and be trusted by, a server that the gateway calls.
package struct ClientTLS: Equatable, Sendable {
    package var authority: FileReference?
    package var identity: CertificateFiles?
    package var serverName: String?
}

package enum StorePolicy: Equatable, Sendable {
    case sqlite(path: String)
    case redis(RedisTarget, tls: ClientTLS?)
}

package struct UpstreamPolicy: Sendable {
    package let name: String
    package var urls: [HTTPURL] = []
    package var tls: ClientTLS = ClientTLS()
    package var usesHTTP2: Bool = false
    /// Replaces the client's `Host`.
    package var host: String?
    package var connectTimeout: TimeSpan = .seconds(5)
    package var timeout: TimeSpan = .seconds(60)
    package var idleTimeout: TimeSpan = .seconds(4)
    package var maxConnectionAge: TimeSpan = .minutes(5)
    package var dnsRefresh: TimeSpan = .seconds(10)
    package var healthCheck: (path: String, every: TimeSpan)?
    /// Each verified app's request carries its install's facts.
    package var sendsFacts: Bool = false
    /// It is told nothing of the client, and is not believed.
    package var isThirdParty: Bool = false
    package var headers: UpstreamHeaders = UpstreamHeaders()
}

/// Headers that the gateway sets or removes for one upstream. The values are secrets.
package struct UpstreamHeaders: Sendable {
    package var setAlways: [(name: String, value: String)] = []
    /// For apps and callers, and never for a public or unverified request.
    package var setWhenVerified: [(name: String, value: String)] = []
    package var remove: [String] = []
    /// What a third party is sent all the same.
    package var keep: [String] = []
}
