import Gateway
import Net
import Primitives
import Store
import Telemetry

/// One change that an operator made.
package struct AuditEntry: Sendable {
    package enum Action: String, Sendable {
        case revoked, unrevoked, allowed, deleted, banned, unbanned, imported, exported, reloaded
        case blocked, unblocked, dismissed, reported
        case overrideStarted = "override_started"
        case overrideEnded = "override_ended"
    }

    package enum Target: Sendable {
        case install(String)
        case user(String)
        /// For a user whose id must not be kept.
        case userDigest(String)
        /// Described in words.
        case many(String, ids: [String]? = nil)
    }

    let time: Timestamp
    let author: Author
    let action: Action
    let target: Target
    let detail: String?

    package init(time: Timestamp, author: Author, action: Action, target: Target, detail: String?) {
        self.time = time
        self.author = author
        self.action = action
        self.target = target
        self.detail = detail
    }

    /// Who makes a change, and why.
    package struct Author: Sendable {
        package static let maximumReasonSize: Int = 1000

        let name: String
        let email: String?
        fileprivate(set) var reason: String
        /// It has no log of its own, and leaves its lines for a gateway.
        package var isCommand: Bool = false

        package init(name: String, email: String? = nil, reason: String?) throws(InvalidAction) {
            guard reason?.utf8.count ?? 0 <= Self.maximumReasonSize else {
                throw InvalidAction("the reason is longer than \(Self.maximumReasonSize) bytes; shorten it")
            }
            self.name = name
            self.email = email
            self.reason = reason ?? ""
        }
    }

    private var named: (kind: String, text: String) {
        switch target {
        case .install(let id): ("install", id)
        case .user(let id): ("user", id)
        case .userDigest(let digest): ("user_digest", digest)
        case .many(let words, _): ("many", words)
        }
    }

    private var ids: [String]? { if case .many(_, let ids) = target { ids } else { nil } }

    var json: JSON {
        var entry = JSON.of([
            "time": time, "actor": author.name, "email": author.email, "action": action.rawValue, "target": named.text,
            "kind": named.kind, "reason": author.reason, "detail": detail,
        ])
        if let ids { entry["ids"] = ids.json }
        return entry
    }

    /// The same with a digest for its user, also where the reason names them.
    var withoutUserID: AuditEntry {
        guard case .user(let id) = target else { return self }
        var author = author
        author.reason = author.reason.withDigest(for: id)
        return AuditEntry(
            time: time, author: author, action: action, target: .userDigest(StoreKey.digest(id)), detail: detail)
    }

    package func write(to log: Log) { log.write(logLine) }

    /// Nothing can be erased from a log, so a user's id stays out of it.
    fileprivate var logLine: Bytes {
        if case .user = target { return withoutUserID.logLine }
        let install: String? = if case .install(let id) = target { id } else { nil }
        return Log.line(
            "admin", at: time,
            [
                "action": action.rawValue, "install": install, "actor": author.name, "email": author.email,
                "target": named.text, "kind": named.kind, "reason": author.reason, "detail": detail,
            ])
    }
}

/// An action that cannot be carried out as it was asked for.
package struct InvalidAction: Error, CustomStringConvertible {
    package let description: String

    package init(_ description: String) { self.description = description }
}

/// The latest changes that operators have made, in the store.
package struct AuditLog {
    package static let capacity: Int = 100_000
    package static let largestPage: Int = 1000

    private let store: any Store

    package init(store: any Store) { self.store = store }

    func add(_ entries: [AuditEntry]) async throws {
        guard !entries.isEmpty else { return }
        do {
            for start in stride(from: 0, to: entries.count, by: 100) {
                _ = try await store.append(
                    entries[start...].prefix(100).map(\.json.encoded), to: StoreKey.audit,
                    ListOptions(ttl: .days(3650), capacity: Self.capacity, isDurable: true))
                try await CommandLog(store: store).leave(
                    entries[start...].prefix(100).filter(\.author.isCommand).map(\.logLine))
            }
        } catch { throw OperatorError("the change was made and logged, but the audit log lacks it: \(error)") }
    }

    /// Puts a digest in place of the id in the entries about a user. Says whether there were any.
    func erase(user: String) async throws -> Bool {
        var wasFound = false
        for skipped in stride(from: 0, to: Self.capacity, by: Self.largestPage) {
            let items = try await store.items(of: StoreKey.audit, last: Self.largestPage, skipping: skipped)
            let changes = await inBackground {
                items.compactMap { item -> (old: Bytes, new: Bytes)? in
                    guard var entry = try? JSON(parsing: item), entry["kind"].string == "user",
                        entry["target"].string == user
                    else { return nil }
                    entry["kind"] = "user_digest".json
                    entry["target"] = StoreKey.digest(user).json
                    entry["reason"] = (entry["reason"].string ?? "").withDigest(for: user).json
                    return (item, entry.encoded)
                }
            }
            for change in changes { try await store.replace(change.old, with: change.new, in: StoreKey.audit) }
            wasFound = wasFound || !changes.isEmpty
            if items.count < Self.largestPage { break }
        }
        return wasFound
    }

    /// Newest first.
    package func entries(limit: Int, skipping skipped: Int) async throws -> [JSON] {
        try await store.items(of: StoreKey.audit, last: limit, skipping: skipped).reversed().compactMap {
            try? JSON(parsing: $0)
        }
    }
}

extension String {
    /// With the user's digest wherever their id stands as a word of its own.
    fileprivate func withDigest(for user: String) -> String {
        let (text, id) = (bytes, user.bytes)
        func isInWord(_ index: Int) -> Bool {
            text.indices.contains(index) && (text[index].isLetter || text[index].isDigit)
        }
        var out = Bytes()
        var index = 0
        while index < text.count {
            let isID =
                !id.isEmpty && text[index...].starts(with: id) && !isInWord(index - 1) && !isInWord(index + id.count)
            out += isID ? StoreKey.digest(user).bytes : [text[index]]
            index += isID ? id.count : 1
        }
        return out.text
    }
}
