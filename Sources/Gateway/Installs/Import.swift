import HTTP
import Net
import Policy
import Primitives
import Store

extension InstallService {
    /// Stores rows, and says for each whether it was new, or what is wrong with it. Repeating it changes nothing.
    package func store(_ rows: [ImportReader.Row], defaults: ImportedRow.Defaults) async throws -> [Result<
        Bool, Malformed
    >] {
        try await loop.map(rows) { row in
            do {
                return .success(try await store(ImportedRow(row.content.get(), defaults, policy: policy, at: clock())))
            } catch let error as Malformed {
                return .failure(error)
            }
        }
    }

    private func store(_ row: ImportedRow) async throws -> Bool {
        switch row.content {
        case .history(let history):
            return try await store.compareAndSwap(
                UserHistory.name(of: history.user), from: nil, to: history.json.encoded, ttl: policy.retention.history)
        case .install(let record, let receipt):
            let id = record.install.id
            let isNew = try await store.addInstall(record, ttl: policy.retention.installs)
            if record.revokedAt != nil, !isNew { _ = try await store.revokeInstall(id) }
            if let receipt, try await StoredReceipt.load(id, from: store) == nil {
                try await receipt.keep(for: id, due: clock() + TimeSpan.hours(24).jittered, in: store, at: clock())
            }
            return isNew
        }
    }
}
