import Gateway
import Policy
import Primitives
import Store

/// Sets and lifts marks at the vendors. Its queue is in the store, so replicas share it and it survives restarts.
package final class DeviceMarkWriter {
    /// A mark whose replica died comes due again after this.
    private static let lease: TimeSpan = .seconds(30)
    /// So that a bulk revocation stays well within the vendors' unpublished limits.
    private static let rate: Rate = Rate(count: 10, period: .seconds(1))

    private let platforms: PlatformAdapters
    private let store: any Store
    private let clock: WallClock
    private let log: Log
    private let isCurrent: () -> Bool
    private let isNeeded: Bool

    /// It stops once `isCurrent` is false.
    package init(
        _ policy: Policy, platforms: PlatformAdapters, store: any Store, clock: @escaping WallClock, log: Log,
        isCurrent: @escaping () -> Bool
    ) {
        self.platforms = platforms
        self.store = store
        self.clock = clock
        self.log = log
        self.isCurrent = isCurrent
        isNeeded = policy.apps.contains { app in
            platforms.all.contains { $0.deviceMemory?.isOn(for: app.name) == true }
        }
    }

    /// Works until nothing is due.
    package func run() async throws {
        while isNeeded, isCurrent(), let id = try await store.leaseDue(for: Self.lease, in: .deviceMarks) {
            let bucket = StoreKey.RateBucket.deviceMarks
            if let wait = try await store.wait(for: bucket, at: Self.rate) {
                return try await store.schedule(id, at: clock() + wait, in: .deviceMarks)
            }
            try await write(id)
        }
    }

    private func write(_ id: String) async throws {
        guard let device = try await DeviceRecord.load(id, from: store), let mark = device.mark, mark.isPending,
            device.token != nil
        else { return try await leaveQueue(id) }
        guard let memory = platforms.deviceMemory(app: device.app, platform: device.platform) else {
            return try await store.schedule(id, at: clock() + .hours(1), in: .deviceMarks)
        }
        do throws(Failure) { try await memory.setMark(mark == .marking, on: device) } catch {
            return try await postpone(id, device, after: error, tokenLifetime: memory.tokenLifetime)
        }
        let done: DeviceRecord.Mark = mark == .marking ? .marked : .lifted
        try await DeviceRecord.modify(id, in: store, lifetime: memory.tokenLifetime, at: clock()) {
            known in
            var known = known
            if known?.mark == mark { known?.mark = done }
            known?.failures = 0
            return known
        }
        log.event("device_mark", ["install": id, "mark": done.rawValue])
        try await leaveQueue(id)
    }

    /// An operator may have changed the mark meanwhile, and then it goes back in.
    private func leaveQueue(_ id: String) async throws {
        try await store.schedule(id, at: nil, in: .deviceMarks)
        guard let device = try await DeviceRecord.load(id, from: store), device.mark?.isPending == true,
            device.token != nil
        else { return }
        try await store.schedule(id, at: clock(), in: .deviceMarks)
    }

    private func postpone(_ id: String, _ tried: DeviceRecord, after failure: Failure, tokenLifetime: TimeSpan)
        async throws
    {
        let now = clock()
        log.warn("device_mark", "install \(id): \(failure.detail)")
        // A vendor refuses a faulty setting as it does a bad token, so only an old token is given up.
        let isSpent = failure.kind == .rejected && now - tried.tokenSeenAt >= tokenLifetime
        let pause: (first: TimeSpan, longest: TimeSpan) =
            failure.kind == .rejected ? (.minutes(1), .hours(6)) : (.seconds(1), .minutes(5))
        // Before the record is changed, so that a token which has come meanwhile brings the time forward again.
        let due = now + pause.first.backedOff(failures: tried.failures, limit: pause.longest)
        try await store.schedule(id, at: due, in: .deviceMarks)
        try await DeviceRecord.modify(id, in: store, at: now) { known in
            guard var known, known == tried else { return known }
            known.failures += 1
            if isSpent { known.token = nil }
            return known
        }
    }
}
