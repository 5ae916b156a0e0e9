import Gateway
import Primitives
import Store

/// One change that an operator made.
package struct AuditEntry: Sendable {
    package enum Action: String, Sendable { case revoked, unrevoked, allowed, deleted, banned, unbanned, imported }

    package enum Target: Sendable {
        case install(String)
        case user(String)
        /// Described in words.
        case many(String)
    }

    let time: Timestamp
    let author: Author
    let action: Action
    let target: Target
    let detail: String?

    /// Who makes a change, and why.
    package struct Author: Sendable {
        package static let maximumReasonSize: Int = 1000

        let name: String
        let email: String?
        let reason: String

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
        case .many(let words): ("many", words)
        }
    }

    var json: JSON {
        .of([
            "time": time, "actor": author.name, "email": author.email, "action": action.rawValue, "target": named.text,
            "kind": named.kind, "reason": author.reason, "detail": detail,
        ])
    }

    func write(to log: Log) {
        let install: String? = if case .install(let id) = target { id } else { nil }
        log.event(
            "admin",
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
            _ = try await store.append(
                entries.map(\.json.encoded), to: StoreKey.audit,
                ListOptions(ttl: .days(3650), capacity: Self.capacity, isDurable: true))
        } catch { throw OperatorError("the change was made and logged, but the audit log lacks it: \(error)") }
    }

    /// Newest first.
    package func entries(limit: Int, skipping skipped: Int) async throws -> [JSON] {
        try await store.items(of: StoreKey.audit, last: limit, skipping: skipped).reversed().compactMap {
            try? JSON(parsing: $0)
        }
    }
}
