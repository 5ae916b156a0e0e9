import Abuse
import Gateway
import Net
import Platforms
import Policy
import Primitives
import Store

/// Brings a file's rows into the store. Repeating it changes nothing.
package struct Importer {
    package enum Event {
        case badRow(line: Int, Malformed)
        case progress(rows: Int)
    }

    package struct Summary: Sendable {
        package fileprivate(set) var new: Int = 0
        package fileprivate(set) var known: Int = 0
        package fileprivate(set) var bad: Int = 0
        /// The new and known rows that say their install is revoked.
        package fileprivate(set) var revoked: Int = 0
        /// At most `maximumIgnoredColumns` names.
        package fileprivate(set) var ignoredColumns: Set<String> = []
    }

    fileprivate struct Stored {
        let row: ImportedRow
        let isNew: Bool
    }

    private typealias Batch = (rows: [ImportReader.Row], adding: SideTask<[Result<Stored, Malformed>], any Error>)

    package static let maximumIgnoredColumns: Int = 100
    /// Rows go in many at a time, so that they share commits and round trips.
    private static let batchRows: Int = 2000
    private static let batchBytes: Int = 8 << 20

    private let store: any Store
    private let policy: Policy
    private let loop: EventLoop
    private let clock: WallClock
    private let abuse: AbuseState
    private let defaults: ImportedRow.Defaults
    private let bans: UserBans
    private let exceptions: UserExceptions

    package init(into installs: InstallService, defaults: ImportedRow.Defaults) {
        store = installs.store
        policy = installs.policy
        loop = installs.loop
        clock = installs.clock
        abuse = installs.abuse.state
        bans = installs.bans
        exceptions = installs.exceptions
        self.defaults = defaults
    }

    /// Calls `read` until it gives no bytes. Throws `Malformed` if the file as a whole is unusable.
    package func run(reading read: () throws -> Bytes, report: (Event) -> Void) async throws -> Summary {
        try await store.confirmed { try await addAll(reading: read, report: report) }
    }

    /// Two batches are under way at a time, so that the store writes one while the next is read.
    private func addAll(reading read: () throws -> Bytes, report: (Event) -> Void) async throws -> Summary {
        var reader = ImportReader(meanings: defaults.meanings)
        var summary = Summary()
        var underWay: [Batch] = []
        func finishOldest() async throws {
            let batch = underWay.removeFirst()
            for (row, result) in zip(batch.rows, try await batch.adding.value()) {
                summary.count(row, result)
                if case .failure(let fault) = result { report(.badRow(line: row.line, fault)) }
            }
            report(.progress(rows: summary.new + summary.known + summary.bad))
        }
        do {
            var isAtEnd = false
            while !isAtEnd {
                let rows: [ImportReader.Row]
                (rows, isAtEnd) = try Self.nextBatch(of: &reader, reading: read)
                underWay.append((rows, await SideTask(on: loop) { try await add(rows) }))
                if underWay.count > 1 { try await finishOldest() }
            }
            try await finishOldest()
        } catch {
            if !underWay.isEmpty { try? await finishOldest() }
            throw error
        }
        return summary
    }

    private static func nextBatch(of reader: inout ImportReader, reading read: () throws -> Bytes) throws -> (
        rows: [ImportReader.Row], isLast: Bool
    ) {
        var rows: [ImportReader.Row] = []
        var size = 0
        while rows.count < batchRows, size < batchBytes {
            let bytes = try read()
            rows += try reader.rows(adding: bytes)
            guard !bytes.isEmpty else { return (rows, true) }
            size += bytes.count
        }
        return (rows, false)
    }

    private func add(_ rows: [ImportReader.Row]) async throws -> [Result<Stored, Malformed>] {
        try await addingBlocks(among: loop.map(rows) { try await attempt($0) })
    }

    private func attempt(_ row: ImportReader.Row) async throws -> Result<Stored, Malformed> {
        do {
            let imported = try ImportedRow(row.content.get(), defaults, policy: policy, at: clock())
            return .success(Stored(row: imported, isNew: try await add(imported)))
        } catch let fault as Malformed {
            return .failure(fault)
        }
    }

    /// All blocks are one value in the store, so those of a batch go in with one write.
    private func addingBlocks(among results: [Result<Stored, Malformed>]) async throws -> [Result<Stored, Malformed>] {
        let blocks = results.enumerated().compactMap { index, result -> (Int, ImportedRow, Block)? in
            guard let row = try? result.get().row, case .block(let block) = row.content else { return nil }
            return (index, row, block)
        }
        guard !blocks.isEmpty else { return results }
        var changed = results
        try await abuse.rule(in: store) { rulings in
            changed = results
            var known = Set(rulings.blocks(at: clock()).map(\.number))
            for (index, row, block) in blocks where block.isInForce(at: clock()) && known.insert(block.number).inserted
            {
                changed[index] =
                    rulings.add(block)
                    ? .success(Stored(row: row, isNew: true))
                    : .failure(Malformed("there are \(Rulings.capacity) blocks already"))
            }
        }
        return changed
    }

    /// Says whether the row was new. A block is left to `addingBlocks`.
    private func add(_ row: ImportedRow) async throws -> Bool {
        switch row.content {
        case .history(let history):
            return try await merge(history)
        case .ban(let digest, let ban):
            return try await bans.change(digest: digest, bannedAt: Timestamp(milliseconds: ban["at"].int ?? 0)).isChange
        case .block:
            return false
        case .exception(let digest, let exception):
            // One that support has made since stands.
            guard try await exceptions.exception(of: digest) == nil, clock() < exception.until else { return false }
            return try await exceptions.change(to: exception, of: digest, at: clock()).isChange
        case .device(let id, var device):
            var isNew = false
            device.failures = 0
            try await DeviceRecord.modify(id, in: store, at: clock()) { known in
                isNew = known?.mark == nil || known?.mark == .found
                return isNew ? device : known
            }
            if isNew, device.isLasting {
                try await store.announce(device.mark == .lifting ? .unmarked : .marked, of: id)
            }
            return isNew
        case .install(let record, let receipt):
            let id = record.install.id
            let isNew = try await store.addInstall(record, ttl: policy.retention.installs)
            if record.revokedAt != nil, !isNew {
                try await ListHolds(.revoked, of: id, in: store).clear()
                _ = try await store.revokeInstall(id)
            }
            if !isNew { try await mergeUsers(of: record.install) }
            if let receipt, try await StoredReceipt.load(id, from: store) == nil {
                try await receipt.keep(for: id, due: clock() + TimeSpan.hours(24).jittered, in: store, at: clock())
            }
            if !isNew, record.revokedAt == nil,
                let conflict = try await ImportedKey.conflict(between: record.install, and: store)
            {
                throw conflict
            }
            return isNew
        }
    }

    // Rows go in together and in any order. So a user's install, history and ban each look for the others afterwards.

    private func mergeUsers(of imported: Install) async throws {
        guard imported.latestUser != nil, let known = try await store.install(imported.id),
            let merged = try await store.modifyInstall(
                imported.id, startingFrom: known, { $0.mergeUsers(of: imported) }),
            merged.install != known.install
        else { return }
        if let user = merged.install.unnamedUser {
            try await UnlistedInstalls(ofUser: user.digest, in: store).add(
                [imported.id], for: policy.retention.installs, at: clock())
        }
        if try await bans.sanction(on: known.install) != bans.sanction(on: merged.install) {
            try await bans.publish(on: imported.id)
        }
    }

    private func merge(_ history: UserHistory) async throws -> Bool {
        let name = UserHistory.name(of: history.user)
        let lifetime = policy.retention.history
        let isNew = try await store.compareAndSwap(name, from: nil, to: history.json.encoded, ttl: lifetime)
        if !isNew {
            try await store.modifyValue(name, ttl: lifetime) { stored in
                var merged = stored.flatMap(UserHistory.init) ?? history
                merged.merge(history)
                return merged.json.encoded
            }
        }
        if try await bans.bannedAt(history.user) != nil {
            try await bans.publish(onInstallsOf: StoreKey.digest(history.user))
        }
        if try await exceptions.exception(of: StoreKey.digest(history.user)) != nil {
            try await exceptions.publish(onInstallsOf: StoreKey.digest(history.user))
        }
        return isNew
    }
}

extension Importer.Summary {
    fileprivate mutating func count(_ row: ImportReader.Row, _ result: Result<Importer.Stored, Malformed>) {
        for name in (try? row.content.get())?.ignoredColumns ?? []
        where !name.isEmpty && ignoredColumns.count < Importer.maximumIgnoredColumns {
            ignoredColumns.insert(name.clipped(to: 64))
        }
        guard case .success(let stored) = result else {
            bad += 1
            return
        }
        if stored.isNew { new += 1 } else { known += 1 }
        if stored.row.record?.revokedAt != nil { revoked += 1 }
    }
}
