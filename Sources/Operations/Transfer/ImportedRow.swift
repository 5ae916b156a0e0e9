import Abuse
import Gateway
import Platforms
import Policy
import Primitives
import Store

/// What one row of an import stands for, whether it comes from an export or from an earlier backend.
package struct ImportedRow {
    /// For rows that do not say.
    package struct Defaults: Sendable {
        package let app: String?
        package let environment: String
        let meanings: ColumnMeanings

        package init(app: String?, environment: String, meanings: ColumnMeanings = ColumnMeanings()) {
            self.meanings = meanings
            self.app = app
            self.environment = environment
        }
    }

    enum Content {
        case install(InstallRecord, receipt: StoredReceipt?)
        case history(UserHistory)
        case ban(userDigest: String, JSON)
        case exception(userDigest: String, TierException)
        case device(installID: String, DeviceRecord)
        case block(Block)
    }

    let content: Content

    /// Nil for anything but an install.
    package var record: InstallRecord? { if case .install(let record, _) = content { record } else { nil } }

    /// Throws `Malformed` for a fault of this row alone.
    package init(_ row: ImportRecord, _ defaults: Defaults, policy: Policy, at now: Timestamp) throws {
        if let exported = row.exported {
            content = try Self.content(exported: exported)
            return
        }
        var counters: [UInt32] = []
        for cell in row[.counter] {
            guard let number = cell.wholeNumber, let counter = UInt32(exactly: number.value) else {
                throw cell.unreadable(expected: "a counter from 0 to 4294967295", fix: "write it in plain digits")
            }
            // One that is too low would let old requests be replayed.
            guard !number.mayBeRounded else {
                throw cell.unreadable(
                    expected: "a counter with all its digits",
                    fix: "it may have been rounded, so export the counters again in plain digits")
            }
            counters.append(counter)
        }
        // A missing counter taken as zero would let old requests be replayed.
        guard let counter = counters.max() else {
            throw Malformed("expected a counter from 0 to 4294967295, saw none; write 0 for a key that was never used")
        }
        let install = try ImportedKey(row, defaults, policy: policy).install(at: now)
        content = .install(
            InstallRecord(install, counter: counter, revokedAt: try row.revocation(at: now)), receipt: nil)
    }

    private static func content(exported row: JSON) throws -> Content {
        if let format = row["format"].int, format > storeFormat {
            throw OperatorError(
                "the export has format \(format) and this attestgate reads format \(storeFormat); upgrade attestgate")
        }
        if let block = Block(document: row["block"]) { return .block(block) }
        if let history = UserHistory(json: row["history"]) { return .history(history) }
        if let digest = row["user_digest"].string?.base64Decoded, digest.count == 16 {
            if row["ban"].members != nil { return .ban(userDigest: digest.base64URL, row["ban"]) }
            guard let tier = row["exception"]["tier"].string, (1...64).contains(tier.utf8.count),
                let until = row["exception"]["until"].string.flatMap(Timestamp.init(rfc3339:))
            else { throw Malformed("the exported ban or exception is damaged") }
            return .exception(userDigest: digest.base64URL, TierException(tier: tier, until: until))
        }
        if let id = row["key_id"].string.flatMap(Install.canonicalID), let device = DeviceRecord(json: row["device"]) {
            return .device(installID: id, device)
        }
        let revokedAt = row["revoked_at"].string.flatMap(Timestamp.init(rfc3339:))
        guard let id = row["key_id"].string.flatMap(Install.canonicalID),
            let install = Install(id: id, document: row["install"]),
            let counter = row["counter"].looseInt.flatMap(UInt32.init(exactly:)),
            revokedAt != nil || row["revoked_at"] == .null
        else { throw Malformed("the exported install is damaged") }
        let record = InstallRecord(
            install, counter: counter, revokedAt: revokedAt, counterFaults: max(0, row["counter_faults"].int ?? 0))
        return .install(record, receipt: StoredReceipt(json: row["receipt"]))
    }
}
