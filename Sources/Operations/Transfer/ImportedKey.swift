import AppAttest
import Policy
import Store

/// An App Attest key from an earlier backend's table.
struct ImportedKey {
    private let key: P256PublicKey
    private let app: String
    private let environment: AppAttestEnvironment

    static let environments: [String: AppAttestEnvironment] = [
        "production": .production, "prod": .production, "appattest": .production,
        "development": .development, "dev": .development, "sandbox": .development,
        "appattestdevelop": .development, "appattestsandbox": .development,
    ]
    private static let otherPlatforms: [String] = ["android", "google", "web", "debug", "unattested"]

    init(_ row: ImportRecord, _ defaults: ImportedRow.Defaults, policy: Policy) throws(Malformed) {
        // Another platform's key would gain the trust of one that Apple attested.
        for cell in row[.platform] where Self.otherPlatforms.contains(where: cell.text.lowercased().hasPrefix) {
            throw cell.unreadable(expected: "an Apple platform", fix: "only App Attest keys can be imported")
        }
        key = try Self.key(of: row)
        app = try Self.app(named: row[.app].first?.text ?? defaults.app, in: policy)
        guard let environment = try Self.environment(of: row) ?? Self.environments[defaults.environment.lowercased()]
        else { throw Malformed("expected the environment production or development") }
        self.environment = environment
    }

    func install(at now: Timestamp) -> Install {
        var install = Install(id: key.point.sha256.base64URL, app: app, platform: Platform.apple.rawValue, at: now)
        install.attestKey = key
        install.facts = [Fact.environment.rawValue: [environment.rawValue]]
        return install
    }

    /// An import leaves a known key's facts alone, so it must say when a row trusts the key less than the store does.
    static func conflict(between install: Install, and store: any Store) async throws -> Malformed? {
        guard Facts(install.facts)[.environment] == [AppAttestEnvironment.development.rawValue],
            let stored = try await store.install(install.id)?.install,
            Facts(stored.facts)[.environment] == [AppAttestEnvironment.production.rawValue]
        else { return nil }
        return Malformed(
            "this development key is stored as a production one; `installs delete \(install.id)`, and import it again")
    }

    private static func key(of row: ImportRecord) throws(Malformed) -> P256PublicKey {
        let keys = row[.publicKey].map(publicKey(in:))
        guard let key = keys.first ?? nil, key.isOnCurve, !keys.contains(nil) else {
            throw Malformed(
                "expected a P-256 public key as PEM, or its DER or 65-byte point in base64 or hex; "
                    + "export a binary column as hex")
        }
        guard keys.allSatisfy({ $0 == key }) else { throw Malformed("the row holds two different public keys") }
        let id = key.point.sha256
        // A binary column may hold the id as the app sent it, in base64.
        for cell in row.keyIDs where !cell.binaryReadings.contains(where: { $0 == id || $0.base64Decoded == id }) {
            throw Malformed("the key id is not the SHA-256 of the public key; its id is \(id.base64)")
        }
        return key
    }

    private static func publicKey(in cell: ImportCell) -> P256PublicKey? {
        if cell.text.hasPrefix("{") { return (try? JSON(parsing: cell.text)).flatMap(P256PublicKey.init(jwk:)) }
        let readings = cell.text.hasPrefix("-----") ? [cell.unescaped.bytes] : cell.binaryReadings
        return readings.lazy.compactMap(publicKey(from:)).first
    }

    /// A point, with or without its first byte; DER; PEM; or the COSE key of the authenticator data.
    private static func publicKey(from bytes: Bytes) -> P256PublicKey? {
        if let key = P256PublicKey(point: bytes) ?? P256PublicKey(der: bytes) { return key }
        if bytes.count == 64 { return P256PublicKey(point: [4] + bytes) }
        if let cose = try? CBOR(decoding: bytes), let x = cose[.integer(-2)]?.bytes, let y = cose[.integer(-3)]?.bytes {
            return P256PublicKey(point: [4] + x + y)
        }
        return (try? PEM.blocks("PUBLIC KEY", in: bytes.text))?.first.flatMap(P256PublicKey.init(der:))
    }

    /// By its name in the policy, or else by an App ID or a bundle ID.
    private static func app(named name: String?, in policy: Policy) throws(Malformed) -> String {
        var apps = policy.apps.filter { $0.apple != nil && $0.name == name ?? $0.name }
        if apps.isEmpty, let name {
            apps = policy.apps.filter {
                $0.apple?.appIDs.contains { $0 == name || $0.cut(at: ".")?.after == name } == true
            }
        }
        guard apps.count == 1 else {
            throw Malformed(
                "expected the name of one Apple app of the policy; give it in the column app, or with --app")
        }
        return apps[0].name
    }

    static func environment(in cell: ImportCell) -> AppAttestEnvironment? {
        // An AAGUID is the name and zeros, and may be written as bytes or as a UUID.
        let readings = [cell.text.bytes, Bytes(hex: cell.text.filter { $0 != "-" }) ?? []] + cell.binaryReadings
        return readings.compactMap { environments[$0.prefix { $0 != 0 }.text.lowercased()] }.first
    }

    /// Where columns disagree, the less trusted reading holds.
    private static func environment(of row: ImportRecord) throws(Malformed) -> AppAttestEnvironment? {
        var found: [AppAttestEnvironment] = []
        for cell in row[.environment] {
            guard let named = environment(in: cell) else {
                throw cell.unreadable(expected: "production or development", fix: "write one of those")
            }
            found.append(named)
        }
        for cell in row[.isDevelopment] + row[.isProduction] {
            guard let flag = cell.flag else {
                throw cell.unreadable(expected: "true or false", fix: "write one of those")
            }
            found.append(flag == (cell.column == .isProduction) ? .production : .development)
        }
        return found.contains(.development) ? .development : found.first
    }
}
