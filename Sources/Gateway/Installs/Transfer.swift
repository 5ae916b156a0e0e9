import Policy
import Primitives
import Store
import Transport

/// Bringing installs in from an earlier backend or an export, and writing them out.
extension InstallDesk {
    package struct ImportDefaults: Sendable {
        package let app: String?
        package let environment: String

        package init(app: String?, environment: String) { (self.app, self.environment) = (app, environment) }
    }

    /// Stores rows, and says for each whether it was new, or what is wrong with it. Repeating it changes nothing.
    package func store(_ rows: [ImportReader.Row], defaults: ImportDefaults) async throws -> [Result<Bool, Malformed>] {
        try await loop.map(rows) { row in
            do { return .success(try await store(row.content.get(), defaults: defaults)) } catch let error as Malformed
            { return .failure(error) }
        }
    }

    private func store(_ row: JSON, defaults: ImportDefaults) async throws -> Bool {
        if let format = row["format"].int, row["install"] != .null || row["history"] != .null, format > storeFormat {
            throw OperatorError(
                "the export has format \(format) and this attestgate reads format \(storeFormat); upgrade attestgate")
        }
        if let history = UserHistory(json: row["history"]) {
            return try await store.swapValue(
                UserHistory.name(of: history.user), from: nil, to: history.json.encoded, ttl: policy.retention.history)
        }
        // A missing counter taken as zero would let old requests be replayed.
        guard let counter = row["counter"].looseInt.flatMap(UInt32.init(exactly:)) else {
            throw Malformed("expected a counter from 0 to 4294967295, saw \(row["counter"].serialized.clipped(to: 40))")
        }
        let install = row["install"] == .null ? try foreignInstall(row, defaults: defaults) : try exportedInstall(row)
        let revokedAt = row["revoked_at"].string.flatMap(Timestamp.init(rfc3339:))
        guard revokedAt != nil || row["revoked_at"] == .null else {
            throw Malformed(
                "expected revoked_at as an RFC 3339 time, saw \(row["revoked_at"].serialized.clipped(to: 40))")
        }
        let record = InstallRecord(
            install, counter: counter, revokedAt: revokedAt,
            counterFaults: max(0, row["counter_faults"].int ?? 0))
        let isNew = try await store.addInstall(record, ttl: policy.retention.installs)
        if record.revokedAt != nil, !isNew { _ = try await store.revokeInstall(install.id) }
        if let receipt = StoredReceipt(json: row["receipt"]),
            try await StoredReceipt.load(install.id, from: store) == nil
        {
            try await receipt.keep(for: install.id, due: clock() + TimeSpan.hours(24).jittered, in: store, at: clock())
        }
        return isNew
    }

    private func exportedInstall(_ row: JSON) throws -> Install {
        guard let id = row["key_id"].string.flatMap(Self.canonical),
            let install = Install(id: id, document: row["install"])
        else {
            throw Malformed("the exported install is damaged")
        }
        return install
    }

    private func foreignInstall(_ row: JSON, defaults: ImportDefaults) throws -> Install {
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
        var install = Install(id: id.base64URL, app: candidates[0].name, platform: Platform.apple.rawValue, at: clock())
        (install.attestKey, install.facts) = (key, [Fact.environment.rawValue: [environment]])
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

    /// Writes every install, receipt and user history as JSON lines. Gives the number of installs.
    package func export(to write: (Bytes) throws -> Void) async throws -> Int {
        let count = try await eachPage { records in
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
        var cursor: String?
        repeat {
            let found = try await store.scan(.values, prefix: UserHistory.namePrefix, after: cursor)
            let histories = try await loop.map(found.names) { try await store.value($0).flatMap(UserHistory.init) }
            try write(
                histories.compactMap { $0 }.flatMap {
                    JSON.of(["format": storeFormat, "history": $0.json]).encoded + [10]
                })
            cursor = found.cursor
        } while cursor != nil
        return count
    }

    /// Writes one row for each install, for a spreadsheet or another backend.
    package func exportCSV(to write: (Bytes) throws -> Void) async throws -> Int {
        try write(
            "key_id,public_key,counter,app,platform,environment,app_version,user,enrolled_at,revoked_at\r\n".bytes)
        return try await eachPage { records in
            let rows = records.map { record in
                let (install, facts) = (record.install, Facts(record.install.facts))
                let cells: [String?] = [
                    install.id, install.attestKey?.point.base64, String(record.counter), install.app, install.platform,
                    facts[.environment].first, facts.appVersion, install.users.last?.id, install.enrolledAt.description,
                    record.revokedAt?.description,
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

    /// Calls `body` with every install, a page at a time. Gives their number.
    package func eachPage(_ body: ([InstallRecord]) async throws -> Void) async throws -> Int {
        var (count, cursor): (Int, String?) = (0, nil)
        repeat {
            let found = try await page(after: cursor)
            try await body(found.records)
            (count, cursor) = (count + found.records.count, found.cursor)
        } while cursor != nil
        return count
    }
}
