import Abuse
import Gateway
import Net
import Platforms
import Policy
import Primitives
import Store

/// Writes installs out, for another attestgate or a spreadsheet.
package struct Exporter {
    private let installs: InstallService
    private let store: any Store
    private let loop: EventLoop

    package init(from installs: InstallService) {
        self.installs = installs
        store = installs.store
        loop = installs.loop
    }

    /// Writes every install, receipt, user history, ban, exception, mark and block as JSON lines. Gives the number of
    /// installs.
    package func writeJSONLines(to write: (Bytes) throws -> Void) async throws -> Int {
        let count = try await installs.eachPage { records in
            let lines = try await loop.map(records) { record in
                JSON.of([
                    "format": storeFormat, "key_id": record.install.id, "counter": Int(record.counter),
                    "revoked_at": record.revokedAt,
                    "counter_faults": record.counterFaults, "install": record.install.document,
                    "receipt": record.install.attestKey == nil
                        ? nil : try await StoredReceipt.load(record.install.id, from: store)?.json,
                ]).encoded + [10]
            }
            try write(Bytes(lines.joined()))
        }
        try await writeValues(StoreKey.userPrefix, to: write) { _, value in
            UserHistory(value).map { .of(["format": storeFormat, "history": $0.json]) }
        }
        try await writeValues(StoreKey.banPrefix, to: write) { digest, value in
            .of(["format": storeFormat, "user_digest": digest, "ban": (try? JSON(parsing: value)) ?? .object([])])
        }
        try await writeValues(StoreKey.exceptionPrefix, to: write) { digest, value in
            TierException(stored: value.text).map {
                .of(["format": storeFormat, "user_digest": digest, "exception": $0.json])
            }
        }
        try await writeValues(StoreKey.devicePrefix, to: write) { id, value in
            DeviceRecord(value).flatMap {
                $0.isLasting ? .of(["format": storeFormat, "key_id": id, "device": $0.json]) : nil
            }
        }
        let rulings = try Rulings(decoding: await store.value(StoreKey.rulings))
        try write(
            rulings.blocks(at: installs.clock()).flatMap {
                JSON.of(["format": storeFormat, "block": $0.document]).encoded + [10]
            })
        return count
    }

    /// `row` is given the rest of each value's name, and the value.
    private func writeValues(_ prefix: String, to write: (Bytes) throws -> Void, row: (String, Bytes) -> JSON?)
        async throws
    {
        var cursor: String?
        repeat {
            let found = try await store.scan(.values, prefix: prefix, after: cursor)
            let values = try await loop.map(found.names) { try await store.value($0) }
            let rows = zip(found.names, values).compactMap { name, value in
                value.flatMap { row(String(name.dropFirst(prefix.count)), $0) }
            }
            try write(rows.flatMap { $0.encoded + [10] })
            cursor = found.cursor
        } while cursor != nil
    }

    /// Writes one row for each install, for a spreadsheet or another backend.
    package func writeCSV(to write: (Bytes) throws -> Void) async throws -> Int {
        try write(
            "key_id,public_key,counter,app,platform,environment,app_version,user,enrolled_at,revoked_at,banned\r\n"
                .bytes)
        return try await installs.eachPage { records in
            // The file has no place for a user's ban, so an import revokes the key instead.
            let bans = try await loop.map(records) { try await installs.bans.sanction(on: $0.install) }
            let rows = zip(records, bans).map { record, ban in
                let install = record.install
                let facts = Facts(record.install.facts)
                let cells: [String?] = [
                    install.id, install.attestKey?.point.base64, String(record.counter), install.app, install.platform,
                    facts[.environment].first, facts.appVersion, install.users.last?.id, install.enrolledAt.description,
                    record.revokedAt?.description, ban == nil ? nil : "true",
                ]
                return cells.map { Self.cell($0 ?? "") }.joined(separator: ",") + "\r\n"
            }
            try write(rows.joined().bytes)
        }
    }

    /// A leading apostrophe keeps a spreadsheet from running the text as a formula; import drops it again.
    private static func cell(_ text: String) -> String {
        let text = text.printable
        let safe = text.trimmed.utf8.first.map("=+-@'".utf8.contains) == true ? "'" + text : text
        // Quoted also for a semicolon, which is the separator in much of the world.
        return safe.utf8.contains(where: ",;\"".utf8.contains) ? "\"" + safe.replacing("\"", with: "\"\"") + "\"" : safe
    }
}
