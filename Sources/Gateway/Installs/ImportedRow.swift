import Policy
import Primitives
import Store

/// What one row of an import stands for, whether it comes from an export or from an earlier backend.
package struct ImportedRow {
    package struct Defaults: Sendable {
        package let app: String?
        package let environment: String

        package init(app: String?, environment: String) {
            self.app = app
            self.environment = environment
        }
    }

    enum Content {
        case install(InstallRecord, receipt: StoredReceipt?)
        case history(UserHistory)
    }

    let content: Content

    /// Throws `Malformed` for a fault of this row alone.
    package init(_ row: JSON, _ defaults: Defaults, policy: Policy, at now: Timestamp) throws {
        if let format = row["format"].int, row["install"] != .null || row["history"] != .null, format > storeFormat {
            throw OperatorError(
                "the export has format \(format) and this attestgate reads format \(storeFormat); upgrade attestgate")
        }
        if let history = UserHistory(json: row["history"]) {
            content = .history(history)
            return
        }
        // A missing counter taken as zero would let old requests be replayed.
        guard let counter = row["counter"].looseInt.flatMap(UInt32.init(exactly:)) else {
            throw Malformed("expected a counter from 0 to 4294967295, saw \(row["counter"].serialized.clipped(to: 40))")
        }
        let install =
            row["install"] == .null
            ? try Self.foreignInstall(row, defaults, policy: policy, at: now) : try Self.exportedInstall(row)
        let revokedAt = row["revoked_at"].string.flatMap(Timestamp.init(rfc3339:))
        guard revokedAt != nil || row["revoked_at"] == .null else {
            throw Malformed(
                "expected revoked_at as an RFC 3339 time, saw \(row["revoked_at"].serialized.clipped(to: 40))")
        }
        let record = InstallRecord(
            install, counter: counter, revokedAt: revokedAt,
            counterFaults: max(0, row["counter_faults"].int ?? 0))
        content = .install(record, receipt: StoredReceipt(json: row["receipt"]))
    }

    private static func exportedInstall(_ row: JSON) throws -> Install {
        guard let id = row["key_id"].string.flatMap(InstallService.canonical),
            let install = Install(id: id, document: row["install"])
        else {
            throw Malformed("the exported install is damaged")
        }
        return install
    }

    private static func foreignInstall(_ row: JSON, _ defaults: Defaults, policy: Policy, at now: Timestamp) throws
        -> Install
    {
        guard let key = row["public_key"].string.flatMap(Self.publicKey) else {
            throw Malformed("expected a P-256 public key as PEM, or its DER or 65-byte point in base64 or hex")
        }
        let id = key.point.sha256
        if let given = row["key_id"].string, given.base64Decoded != id, Bytes(hex: given) != id {
            throw Malformed("the key id is not the SHA-256 of the public key; saw \(given.clipped(to: 70))")
        }
        let candidates = policy.apps.filter {
            $0.apple != nil && $0.name == row["app"].string ?? defaults.app ?? $0.name
        }
        guard candidates.count == 1 else {
            throw Malformed("expected the name of one Apple app of the policy; give it with --app")
        }
        let environment = (row["environment"].string ?? defaults.environment).lowercased()
        guard ["production", "development"].contains(environment) else {
            throw Malformed("expected the environment production or development")
        }
        var install = Install(id: id.base64URL, app: candidates[0].name, platform: Platform.apple.rawValue, at: now)
        install.attestKey = key
        install.facts = [Fact.environment.rawValue: [environment]]
        return install
    }

    private static func publicKey(_ text: String) -> P256PublicKey? {
        let isPEM = text.hasPrefix("-----")
        let bytes =
            isPEM
            ? try? PEM.blocks("PUBLIC KEY", in: text.replacing("\\n", with: "\n")).first
            : Bytes(hex: text) ?? text.base64Decoded
        let key = bytes.flatMap { P256PublicKey(point: $0) ?? P256PublicKey(der: $0) }
        return key?.isOnCurve == true ? key : nil
    }
}
