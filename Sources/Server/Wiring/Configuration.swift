import Gateway
import HTTP
import Platforms
import Policy
import Primitives
import Telemetry

/// A policy with every file that it names read and checked.
package final class Configuration: Sendable {
    package let snapshot: Snapshot
    package let tokenKeys: TokenKeys
    let platforms: [any PlatformSetup]
    let callerKeys: CallerKeys
    package let persistedOperations: PersistedOperations
    let candidate: Candidate?
    /// A failure leaves the console off, and the gateway serving.
    let localToken: Result<LocalToken?, OperatorError>

    /// Nil when tracing is off.
    let tracing: TraceSettings?
    let server: ServerSettings
    let upstreams: [UpstreamSettings]
    package let certificates: [CertificateDates]

    package var consoleToken: LocalToken? { try? localToken.get() }
    package var policy: Policy { snapshot.policy }
    var needsUserHistory: Bool {
        policy.upstreams.contains(where: \.sendsFacts) || policy.forwardAuth.contains(where: \.sendsFacts)
            || [policy, candidate?.policy].contains { $0?.tiers.mention(.userInstalls) == true }
    }

    /// Reads files, so it must not run on a loop. With `makingKey`, a SQLite store gets its session key if it has none,
    /// and the console its token.
    /// Only then are keys on a device opened, unless `previous` has them open.
    package init(
        _ policy: Policy, candidate: Candidate? = nil, makingKey: Bool, files: FileLoader = .ofDisk,
        previous: Configuration? = nil
    ) throws {
        var files = files
        platforms = PlatformAdapters.setups.map { $0.init(policy, files: &files) }
        self.candidate = candidate
        callerKeys = CallerKeys(policy.callers, files: &files)
        persistedOperations = PersistedOperations(policy.routes, files: &files)
        server = files.serverSettings(
            policy, asksForCertificates: policy.callers.contains(where: \.needsClientCertificate))
        upstreams = policy.upstreams.map { files.upstreamSettings($0) }
        if case .redis(_, let tls?) = policy.store { _ = files.client(tls) }
        certificates = CertificateDates.all(in: policy, files: files)
        tracing = policy.tracing.settings
        var signers = files.signers(
            policy.session.keys, previous: previous?.tokenKeys.signers ?? [], openingDevices: makingKey)
        let upstreamKeys = policy.session.upstreamKeys.compactMap { files.localSigner($0) }
        guard files.errors.isEmpty else { throw files.errors }
        if signers.isEmpty { signers = [try LocalSigner(Self.keyBesideStore(policy.store, making: makingKey))] }
        tokenKeys = try TokenKeys(session: signers, upstream: upstreamKeys)
        snapshot = Snapshot(policy)
        localToken = Result { makingKey ? try LocalToken(for: policy.admin) : nil }.mapError { OperatorError("\($0)") }
    }

    private static func keyBesideStore(_ store: StorePolicy, making: Bool) throws -> PrivateKey {
        guard case .sqlite(let storePath) = store, case let path = storePath + ".session.pem",
            making || File.exists(path)
        else { return try PrivateKey(generating: .p256) }
        do {
            if !File.exists(path) { try File.create(path, PrivateKey(generating: .p256).pem, secret: true) }
            guard let key = try? PrivateKey(pem: File.readDecoded(path)), key.p256 != nil else {
                throw OperatorError("\(path) is unreadable or no P-256 key")
            }
            return key
        } catch {
            throw OperatorError("the store's session key: \(error); check the store's directory, or set `session.keys`")
        }
    }
}

extension Policy {
    package init(path: String) throws { self = try PolicyReader().policy(at: path) }
}

extension Policy {
    var tracing: (settings: TraceSettings?, warnings: [String]) {
        TraceSettings.read(telemetry, version: attestgateVersion, environment: environmentVariable)
    }
}

extension FileLoader {
    package static var ofDisk: FileLoader { PolicyReader().files() }
}
