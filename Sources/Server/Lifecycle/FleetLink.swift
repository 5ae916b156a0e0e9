import Gateway
import Operations
import Policy
import Primitives
import Store
import Synchronization

/// A replica's part in its fleet: it follows the override, says which policy it runs, and audits its own changes.
final class FleetLink: Sendable {
    private struct State {
        var policy: String = ""
        var policySince: Timestamp = .distantPast
        var announcedAt: Timestamp = .distantPast
        /// As the log last had it.
        var logged: Override?
    }

    let overrides: OverrideSwitch = OverrideSwitch()
    let id: String = "\(systemHostName().clipped(to: 64))-\(Bytes.random(3).hex)"
    private let outbox: AuditOutbox = AuditOutbox()
    private let state: Mutex<State> = Mutex(State())
    private let log: Log
    private let clock: WallClock

    init(log: Log, clock: @escaping WallClock) {
        self.log = log
        self.clock = clock
    }

    // MARK: The policy

    func notePolicy(_ digest: String) {
        state.withLock { state in
            guard digest != state.policy else { return }
            (state.policy, state.policySince, state.announcedAt) = (digest, clock(), .distantPast)
        }
    }

    func noteReload(to digest: String) {
        let before = state.withLock(\.policy)
        notePolicy(digest)
        guard let author = try? AuditEntry.Author(name: "\(id) (replica)", reason: nil) else { return }
        outbox.add(
            AuditEntry(
                time: clock(), author: author, action: .reloaded, target: .many("policy \(digest)"),
                detail: before == digest ? "unchanged" : "was \(before)"))
    }

    func replica(hasStopped: Bool = false) -> Replica {
        state.withLock {
            Replica(
                id: id, version: attestgateVersion, policy: $0.policy, policySince: $0.policySince, seenAt: clock(),
                hasStopped: hasStopped)
        }
    }

    /// Tells the store what is due.
    func report(to store: any Store) async throws {
        try await outbox.send(to: store)
        guard case let age = clock() - state.withLock(\.announcedAt), age >= ReplicaList.interval || age < .zero
        else { return }
        let own = replica()
        try await ReplicaList(store: store).announce(own)
        state.withLock { if $0.policy == own.policy { $0.announcedAt = own.seenAt } }
    }

    func leave(_ store: any Store) async throws {
        try await outbox.send(to: store)
        try await ReplicaList(store: store).announce(replica(hasStopped: true))
    }

    // MARK: The override

    /// Nil while nothing is relaxed.
    var override: Override? { overrides.latest.flatMap { $0.relaxation(at: clock()) == nil ? nil : $0 } }

    func followOverride(in store: any Store) async throws {
        defer { logOverride() }
        try await StoredOverride(store: store).reconcile(with: overrides, at: clock())
    }

    /// Applies it here first, since it is needed most when the store is down. False if the store has not taken it yet.
    func give(_ order: Override, by author: AuditEntry.Author, through store: any Store) async -> Bool {
        var order = order
        if let known = overrides.latest { order.givenAt = max(order.givenAt, known.givenAt + .milliseconds(1)) }
        overrides.adopt(order, at: clock())
        let entry = order.auditEntry(by: author, at: clock())
        entry.write(to: log)
        outbox.add(entry)
        logOverride()
        guard let given = try? await StoredOverride(store: store).give(order, clock: clock) else { return false }
        overrides.adopt(given, at: clock())
        try? await outbox.send(to: store)
        return true
    }

    private func logOverride() {
        let current = override
        let previous = state.withLock { state in
            defer { state.logged = current }
            return state.logged
        }
        guard current?.relaxation != previous?.relaxation || current?.until != previous?.until else { return }
        guard let current else { return log.event("override_ended", [:]) }
        log.event(
            "override_started", level: "warning", ["relax": current.relaxation?.rawValue, "until": current.until])
    }
}
