import HTTP
import Net
import Primitives
import Store

extension Worker {
    static let longestStepUp: TimeSpan = .days(30)

    /// Consumes `X-Attest-User` and `X-Attest-Step-Up`. They are stored before the response goes on, so that the
    /// client's next request finds them; if they cannot be, the response still goes on.
    func obey(_ headers: inout Headers, _ visit: Visit) async {
        let users = headers.values("x-attest-user")
        let seconds = headers["x-attest-step-up"]?.decimal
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
        let now = visit.now
        let retention = visit.policy.retention.history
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
        let now = visit.now
        let alerts = visit.policy.alerts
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
