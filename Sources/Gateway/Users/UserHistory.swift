import Primitives
import Store

/// The installs on which the API has seen one user, and that user's reports of having no evidence.
package struct UserHistory: Equatable, Sendable {
    package struct Entry: Equatable, Sendable {
        /// An install's id, or a report's reason.
        package let text: String
        let first: Timestamp
        var last: Timestamp
    }

    package static let maximumIDSize: Int = 256
    static let maximumEntries: Int = 100
    static let maximumUsersPerInstall: Int = 32

    package let user: String
    package var installs: [Entry] = []
    var reports: [Entry] = []

    package init(user: String) { self.user = user }

    package static func name(of user: String) -> String { StoreKey.userPrefix + StoreKey.digest(user) }

    package static func load(_ user: String, from store: any Store) async throws -> UserHistory? {
        try await load(digest: StoreKey.digest(user), from: store)
    }

    package static func load(digest: String, from store: any Store) async throws -> UserHistory? {
        try await store.value(StoreKey.userPrefix + digest).flatMap(UserHistory.init)
    }

    /// Takes in another copy of the same user's history.
    package mutating func merge(_ other: UserHistory) {
        for entry in other.installs {
            guard let index = installs.firstIndex(where: { $0.text == entry.text }) else {
                installs.append(entry)
                continue
            }
            let own = installs[index]
            installs[index] = Entry(text: own.text, first: min(own.first, entry.first), last: max(own.last, entry.last))
        }
        reports += other.reports.filter { [reports] in !reports.contains($0) }
        installs = installs.sorted { $0.last < $1.last }.suffix(Self.maximumEntries)
        reports = reports.sorted { $0.last < $1.last }.suffix(Self.maximumEntries)
    }

    package var lastSeen: Timestamp? { (installs + reports).map(\.last).max() }

    /// Applies a change, and drops what is too old or too much. Gives the result.
    package static func modify(
        _ user: String, in store: any Store, retention: TimeSpan, at now: Timestamp,
        _ change: (inout UserHistory) -> Void
    ) async throws -> UserHistory {
        var history = UserHistory(user: user)
        try await store.modifyValue(name(of: user), ttl: retention) { stored in
            history = stored.flatMap(UserHistory.init) ?? UserHistory(user: user)
            change(&history)
            history.installs = history.installs.filter { now - $0.last < retention }.suffix(maximumEntries)
            history.reports = history.reports.filter { now - $0.last < retention }.suffix(maximumEntries)
            return history.json.encoded
        }
        return history
    }

    func newInstalls(at now: Timestamp) -> Int { installs.count { now - $0.first < .days(30) } }

    package var json: JSON {
        .of([
            "user": user,
            "installs": installs.map { JSON.of(["id": $0.text, "since": $0.first, "last_seen": $0.last]) },
            "unavailable": reports.map { JSON.of(["reason": $0.text, "at": $0.last]) },
        ])
    }
}

extension UserHistory {
    package init?(_ stored: Bytes) { self.init(json: (try? JSON(parsing: stored)) ?? .null) }

    package init?(json: JSON) {
        func entries(_ list: JSON, _ text: String, _ first: String, _ last: String) -> [Entry] {
            (list.array ?? []).compactMap { item in
                let times = [first, last].compactMap { item[$0].string.flatMap(Timestamp.init(rfc3339:)) }
                return times.count == 2
                    ? item[text].string.map { Entry(text: $0, first: times[0], last: times[1]) } : nil
            }
        }
        guard let user = json["user"].string else { return nil }
        self.init(user: user)
        installs = entries(json["installs"], "id", "since", "last_seen")
        reports = entries(json["unavailable"], "reason", "at", "at")
    }
}
