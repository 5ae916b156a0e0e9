import HTTP
import Policy
import Primitives
import Store

/// Acts on what an API tells the gateway in its response: `X-Attest-User` and `X-Attest-Step-Up`.
package final class ResponseDirectives {
    private static let longestStepUp: TimeSpan = .days(30)

    private let store: any Store
    private let retention: TimeSpan
    private let reports: UnavailableReports
    private let clock: WallClock

    package init(store: any Store, retention: TimeSpan, reports: UnavailableReports, clock: @escaping WallClock) {
        self.store = store
        self.retention = retention
        self.reports = reports
        self.clock = clock
    }

    /// Takes the directives out of `headers`. They are stored before the response goes on, so that the client's next
    /// request finds them; if they cannot be, the response still goes on.
    func apply(
        in headers: inout Headers, to request: Authorized, _ context: RequestContext, _ record: inout RequestRecord
    ) async {
        let users = headers.values("x-attest-user")
        let seconds = headers["x-attest-step-up"]?.decimal
        headers.removeAll { $0.isUpstreamDirective }
        guard users.count == 1, (1...UserHistory.maximumIDSize).contains(users[0].count),
            let user = String(validating: users[0], as: UTF8.self)
        else {
            record.note = "expected one X-Attest-User of at most \(UserHistory.maximumIDSize) bytes from the upstream"
            return
        }
        do {
            if let app = request.provedApp {
                let stepUp = seconds.map { TimeSpan.seconds(min($0, Self.longestStepUp.seconds)) }
                if stepUp != nil, app.isSealed { record.note = "no step-up starts, since the request was sealed" }
                try await link(user, to: app.claims.id, stepUp: app.mayStartStepUp ? stepUp : nil, at: context.now)
            }
            if let reason = context.unavailability {
                let history = try await UserHistory.modify(user, in: store, retention: retention, at: context.now) {
                    $0.reports.append(.init(text: reason, first: context.now, last: context.now))
                }
                reports.noteReport(in: history, record, context)
            }
        } catch { record.note = "the user could not be recorded: \(error)" }
    }

    private func link(_ user: String, to id: String, stepUp: TimeSpan?, at now: Timestamp) async throws {
        guard let record = try await store.install(id) else { return }
        // Most responses name the same user again, and cost this one read.
        if let latest = record.install.users.last, latest.id == user, stepUp == nil, now - latest.lastSeen < .hours(1) {
            return
        }
        // The history first: if the second write fails, the next response repeats both.
        _ = try await UserHistory.modify(user, in: store, retention: retention, at: now) { history in
            let first = history.installs.first { $0.text == id }?.first ?? now
            history.installs = history.installs.filter { $0.text != id } + [.init(text: id, first: first, last: now)]
        }
        try await store.modifyInstall(id, startingFrom: record) { install in
            if stepUp != nil || install.users.last?.id != user { install.stepUpUntil = stepUp.map { clock() + $0 } }
            let others = install.users.filter { $0.id != user && now - $0.lastSeen < retention }
            let latest = Install.User(id: user, lastSeen: now)
            install.users = (others + [latest]).suffix(UserHistory.maximumUsersPerInstall)
        }
        try await UserBans(store: store).userChanged(from: record.install.users.last?.id, to: user, on: id)
    }
}
