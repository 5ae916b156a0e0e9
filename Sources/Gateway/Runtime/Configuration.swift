import AppAttest
import HTTP
import KeyAttestation
import Net
import PlayIntegrity
import Policy
import Store

package let attestgateVersion: String = "0.1.0"

/// A policy with every file that it names read and checked. Reloading swaps one whole value for another.
package final class Configuration: Sendable {
    package let policy: Policy
    package let candidate: Policy?
    let sessionKeys: SessionKeys
    let issuer: String
    let attestations: AttestationVerifier
    let chains: ChainVerifier
    let play: [String: (opener: ClassicTokenOpener?, credentials: GoogleCredentials?)]
    let appleCredentials: [String: AppleCredentials]
    let revocationListURL: HTTPURL?
    let server: ServerSettings
    let upstreams: [UpstreamSettings]
    let appNames: [String]
    let hasSignedRequests: Bool
    let needsUserHistory: Bool

    /// Reads files, so it must not run on a loop. With `makingKey`, a SQLite store gets its session key if it has none.
    package convenience init(path: String, candidatePath: String? = nil, makingKey: Bool) throws {
        try self.init(Policy(path: path), candidate: candidatePath.map(Policy.init(path:)), makingKey: makingKey)
    }

    package init(_ policy: Policy, candidate: Policy? = nil, makingKey: Bool) throws {
        var files = FileLoader()
        let vendors = policy.vendors
        self.policy = policy
        self.candidate = candidate
        appNames = policy.apps.map(\.name)
        issuer = policy.publicURLs.first?.origin ?? "attestgate"
        hasSignedRequests = policy.apps.contains { $0.apple?.signedRequests ?? .off != .off }
        needsUserHistory = [policy, candidate].contains { $0?.tiers.mention(.userInstalls) == true }

        let oldestReceipt = policy.apps.compactMap(\.apple?.receiptMaxAge).max() ?? .minutes(5)
        attestations = AttestationVerifier(
            roots: files.roots(vendors.appleAttestationRoots) ?? AppleRoots.attestation,
            receipts: ReceiptVerifier(
                roots: files.roots(vendors.appleReceiptRoots) ?? AppleRoots.receipt, maximumAge: oldestReceipt))
        let googleRoots = files.roots(vendors.googleRoots) ?? GoogleRoots.all
        chains = ChainVerifier(roots: googleRoots)
        // Google's list says nothing about chains under other roots.
        let trustsGoogle = googleRoots.contains { GoogleRoots.all.map(\.publicKeyInfo).contains($0.publicKeyInfo) }
        let listURL =
            vendors.googleStatusURL
            ?? (trustsGoogle ? HTTPURL("https://android.googleapis.com/attestation/status") : nil)
        revocationListURL = policy.apps.contains { $0.android != nil } ? listURL : nil

        play = Dictionary(
            uniqueKeysWithValues: policy.apps.compactMap { app in
                app.android.map { (app.name, files.playAccess($0, vendors)) }
            })
        appleCredentials = Dictionary(
            uniqueKeysWithValues: policy.apps.compactMap { app in
                app.apple?.fraudMetric.flatMap { metric in
                    files.p256Key(metric.key).map { (app.name, AppleCredentials(metric, key: $0)) }
                }
            })
        server = files.serverSettings(policy)
        upstreams = policy.upstreams.map { files.upstreamSettings($0) }
        if case .redis(_, let tls?) = policy.store { _ = files.client(tls) }
        let keys = policy.session.keys.compactMap { files.p256Key($0) }
        guard files.errors.isEmpty else { throw files.errors }
        sessionKeys = SessionKeys(
            signer: try keys.first ?? Self.keyBesideStore(policy.store, making: makingKey),
            others: Array(keys.dropFirst()))
    }

    private static func keyBesideStore(_ store: StorePolicy, making: Bool) throws -> PrivateKey {
        guard case .sqlite(let storePath) = store, case let path = storePath + ".session.pem",
            making || File.exists(path)
        else {
            return try PrivateKey(generating: .p256)
        }
        do {
            if !File.exists(path) { try File.create(path, PrivateKey(generating: .p256).pem, secret: true) }
            guard let key = try? PrivateKey(pem: File.read(path)), key.p256 != nil else {
                throw OperatorError("\(path) is unreadable or no P-256 key")
            }
            return key
        } catch {
            throw OperatorError("the store's session key: \(error); check the store's directory, or set `session.keys`")
        }
    }

    /// What is legal in the policy, and worth a second look.
    package func warnings(at now: Timestamp) -> [String] {
        var found: [String] = []
        if policy.vendors.isSet {
            found.append("`vendors` replaces Apple's and Google's roots or addresses; it is for tests")
        }
        if case .sqlite(let path) = policy.store, let slash = path.lastIndex(of: "/"),
            !File.exists(String(path[...slash]))
        {
            found.append("the store's directory \(path[...slash]) does not exist here; `serve` does not make it")
        }
        for app in policy.apps {
            if let android = app.android, android.credentials == nil, android.classicKeys == nil {
                found.append(
                    "\(app.name) has neither `service_account` nor `decryption_key`, so its Play facts stay unreported")
            }
            found += app.debug.filter { $0.expires <= now }.map {
                "the debug credential \($0.name) of \(app.name) has expired"
            }
        }
        if policy.trustedProxies.isEmpty, policy.certificates.isEmpty, policy.forwardAuth.isEmpty,
            policy.routes.all.contains(where: { $0.requirements.mode.hasSuffix("%") })
        {
            found.append(
                "a percentage goes by client address, so behind a load balancer it is all or nothing; set `trusted_proxies`"
            )
        }
        if let admin = policy.admin, admin.token == nil, !admin.listen.isLoopback {
            found.append("`admin` is off loopback and has no `token`, so it serves only the health checks")
        }
        if !policy.forwardAuth.isEmpty, !policy.forwardAuth.contains(where: \.bringsBody) {
            found += policy.routes.all.filter { $0.requirements.proof >= .signed }.map {
                "forward auth brings no body, so it refuses the route \($0.name); give that route `proof: dpop`"
            }
        }
        return found
    }
}

extension Policy {
    package init(path: String) throws {
        try self.init(
            yaml: File.read(path, limit: Policy.maximumFileSize), path: path, environment: environmentVariable)
    }
}

extension HostPort {
    var isLoopback: Bool { host == "localhost" || IPAddress(host)?.isLoopback == true }
}
