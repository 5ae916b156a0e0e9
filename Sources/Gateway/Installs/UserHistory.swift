import Primitives
import Store
import Transport

/// The installs on which the API has seen one user, and that user's reports of having no evidence.
package struct UserHistory: Equatable, Sendable {
    struct Entry: Equatable {
        /// An install's id, or a report's reason.
        let text: String
        let first: Timestamp
        var last: Timestamp
    }

    static let maximumIDSize: Int = 256
    static let maximumEntries: Int = 100
    static let maximumUsersPerInstall: Int = 32
    static let namePrefix: String = "user:"

    let user: String
    var installs: [Entry] = []
    var reports: [Entry] = []

    static func name(of user: String) -> String { namePrefix + user.sha256.prefix(16).base64URL }

    static func load(_ user: String, from store: any Store) async throws -> UserHistory? {
        try await store.value(name(of: user)).flatMap(UserHistory.init)
    }

    /// Applies a change, and drops what is too old or too much. Gives the result.
    static func modify(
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

    var json: JSON {
        .of([
            "user": user,
            "installs": installs.map { JSON.of(["id": $0.text, "since": $0.first, "last_seen": $0.last]) },
            "unavailable": reports.map { JSON.of(["reason": $0.text, "at": $0.last]) },
        ])
    }
}

extension UserHistory {
    init?(_ stored: Bytes) { self.init(json: (try? JSON(parsing: stored)) ?? .null) }

    init?(json: JSON) {
        func entries(_ list: JSON, _ text: String, _ first: String, _ last: String) -> [Entry] {
            (list.array ?? []).compactMap { item in
                let times = [first, last].compactMap { item[$0].string.flatMap(Timestamp.init(rfc3339:)) }
                return times.count == 2
                    ? item[text].string.map { Entry(text: $0, first: times[0], last: times[1]) } : nil
            }
        }
        guard let user = json["user"].string else { return nil }
        self.init(
            user: user, installs: entries(json["installs"], "id", "since", "last_seen"),
            reports: entries(json["unavailable"], "reason", "at", "at"))
    }
}

extension Install {
    mutating func forgetUsers(before time: Timestamp) {
        users.removeAll { $0.lastSeen <= time }
        if users.isEmpty { stepUpUntil = nil }
    }
}

extension Worker {
    static let longestStepUp: TimeSpan = .days(30)

    /// Consumes `X-Attest-User` and `X-Attest-Step-Up`. They are stored before the response goes on, so that the
    /// client's next request finds them; if they cannot be, the response still goes on.
    func obey(_ headers: inout Headers, _ visit: Visit) async {
        guard !headers.values(named: { $0.isUpstreamDirective }).isEmpty else { return }
        let (users, seconds) = (headers.values("x-attest-user"), headers["x-attest-step-up"]?.decimal)
        headers.removeAll { $0.isUpstreamDirective }
        guard users.count == 1, (1...UserHistory.maximumIDSize).contains(users[0].count),
            let user = String(validating: users[0], as: UTF8.self)
        else {
            visit.note = "expected one X-Attest-User of at most \(UserHistory.maximumIDSize) bytes from the upstream"
            return
        }
        do {
            if let identity = visit.identity {
                let stepUp =
                    identity.level >= .dpop
                    ? seconds.map { TimeSpan.seconds(min($0, Self.longestStepUp.seconds)) } : nil
                try await link(user, to: identity.subject.id, stepUp: stepUp, visit)
            }
            if let reason = visit.unavailability { try await report(reason, by: user, visit) }
        } catch { visit.note = "the user could not be recorded: \(error)" }
    }

    private func link(_ user: String, to id: String, stepUp: TimeSpan?, _ visit: Visit) async throws {
        let (now, retention) = (visit.now, visit.policy.retention.history)
        guard let record = try await store.install(id) else { return }
        // Most responses name the same user again, and cost this one read.
        let latest = record.install.users.last
        if let latest, latest.id == user, stepUp == nil, now - latest.lastSeen < .hours(1) { return }
        // The history first: if the second write fails, the next response repeats both.
        _ = try await UserHistory.modify(user, in: store, retention: retention, at: now) { history in
            let first = history.installs.first { $0.text == id }?.first ?? now
            history.installs = history.installs.filter { $0.text != id } + [.init(text: id, first: first, last: now)]
        }
        try await store.modifyInstall(id, startingFrom: record) { install in
            if stepUp != nil || install.users.last?.id != user {
                install.stepUpUntil = stepUp.map { services.clock() + $0 }
            }
            let others = install.users.filter { $0.id != user && now - $0.lastSeen < retention }
            install.users = (others + [Install.User(id: user, lastSeen: now)]).suffix(
                UserHistory.maximumUsersPerInstall)
        }
    }

    private func report(_ reason: String, by user: String, _ visit: Visit) async throws {
        let (now, alerts) = (visit.now, visit.policy.alerts)
        let history = try await UserHistory.modify(user, in: store, retention: visit.policy.retention.history, at: now)
        {
            $0.reports.append(.init(text: reason, first: now, last: now))
        }
        let recent = history.reports.count { $0.text == "unsupported" && now - $0.last < alerts.period }
        guard reason == "unsupported", recent >= min(alerts.unsupportedPerUser, UserHistory.maximumEntries) else {
            return
        }
        raise(
            .unsupportedForUser, app: visit.likelyApp, user: user,
            "\(recent) reports in \(alerts.period), with \(history.installs.count) attested installs")
    }
}
