import Policy
import Primitives
import Store
import Synchronization

/// One replica's copy of the fleet's enrolments: the last day's one by one, and the earlier ones as shares. Each
/// platform has its own, so that free enrolments neither hide a surge of attested ones nor make one.
package final class EnrolmentLedger: Sendable {
    private struct Pool {
        var recent: RecentEnrolments = RecentEnrolments()
        var past: PastShares = PastShares()
        /// As far as the stored copy of `past` has counted, and as far as it had when it was loaded.
        var savedThrough: Timestamp = .distantPast
        var loadedThrough: Timestamp = .distantPast
    }

    /// The enrolments that raise a signal, newest first, and why.
    struct Cause {
        let entries: [Enrolled]
        let detail: String
    }

    private static let window: TimeSpan = .hours(24)

    private let pools: Mutex<[Platform: Pool]> = Mutex([:])
    private let feed: FeedFollower<EnrolmentEvent> = FeedFollower(.enrolments)
    private let findings: FindingBook
    private let hasPast: Atomic<Bool> = Atomic(false)
    /// Rises with each enrolment that is read.
    let seen: Atomic<Int> = Atomic(0)

    init(findings: FindingBook) { self.findings = findings }

    private static func capacity(of platform: Platform) -> Int {
        platform.isAttested ? 200_000 : 25000
    }

    // MARK: Following the fleet

    /// One round trip, which also brings all that enrolled before it. False if this replica is too far behind for that.
    func add(_ entry: Enrolled, on platform: Platform, through store: any Store) async throws -> Bool {
        let event = EnrolmentEvent.enrolled(entry, on: platform)
        try await loadPast(from: store)
        return try await feed.exchange([event], with: store) { apply($0, at: entry.at) }
    }

    func follow(_ store: any Store, at now: Timestamp) async throws {
        try await loadPast(from: store)
        try await feed.follow(store) { apply($0, at: now) }
        apply([], at: now)
    }

    func apply(_ events: [EnrolmentEvent], at now: Timestamp) {
        seen.add(events.count, ordering: .relaxed)
        pools.withLock { pools in
            for event in events {
                switch event {
                case .enrolled(let entry, let platform): pools[platform, default: Pool()].recent.add(entry)
                case .deleted(let install): for index in pools.indices { pools.values[index].recent.delete(install) }
                }
            }
            for index in pools.indices {
                let capacity = Self.capacity(of: pools.keys[index])
                age(&pools.values[index], capacity: capacity, at: now)
            }
        }
    }

    private func age(_ pool: inout Pool, capacity: Int, at now: Timestamp) {
        while let entry = pool.recent.oldest, now - entry.at > Self.window || pool.recent.count > capacity {
            pool.recent.removeOldest()
            // A surge does not become the link's past, however long it lasts, unless an operator dismisses it.
            guard entry.at > pool.loadedThrough, !findings.has(.sharedKey, on: entry.install),
                !findings.has(.crowdedNetwork, on: entry.install)
            else { continue }
            pool.past.add([entry.key, entry.network?.id ?? 0].filter { $0 != 0 }, at: entry.at)
        }
    }

    /// Before any of the feed, whose older part it has counted already.
    func loadPast(from store: any Store) async throws {
        guard !hasPast.load(ordering: .acquiring) else { return }
        var loaded: [Platform: Pool] = [:]
        for platform in Platform.allCases {
            guard let stored = try await store.value(StoreKey.past(of: platform.rawValue)),
                let past = try? PastShares(decoding: stored)
            else { continue }
            loaded[platform] = Pool(past: past, savedThrough: past.through, loadedThrough: past.through)
        }
        pools.withLock { if !hasPast.exchange(true, ordering: .acquiringAndReleasing) { $0 = loaded } }
    }

    /// Every replica has much the same, so any may write it.
    func savePast(to store: any Store) async throws {
        for platform in Platform.allCases {
            let due = pools.withLock {
                $0[platform].flatMap { $0.past.through - $0.savedThrough >= .hours(1) ? $0.past : nil }
            }
            guard let due else { continue }
            let bytes = due.bytes
            try await store.modifyValue(StoreKey.past(of: platform.rawValue), ttl: .days(365)) { _ in bytes }
            pools.withLock { $0[platform]?.savedThrough = due.through }
        }
    }

    // MARK: Causes

    /// For a key that belongs to one phone.
    func excess(under key: Link, on platform: Platform, over limit: Rate, at now: Timestamp) -> Cause? {
        let latest =
            pools.withLock { $0[platform]?.recent.latest(limit.count + Surge.longestRun, of: key.number) } ?? []
        let entries = latest.map(\.entry).filter { now - $0.at < limit.period }
        guard entries.count > limit.count else { return nil }
        return Cause(
            entries: entries.filter { !findings.has(.sharedKey, on: $0.install) },
            detail: "one phone's key enrolled more than \(limit.count) installs in \(limit.period)")
    }

    /// For a link that many honest phones may share.
    func surge(_ signal: Signal, at link: Link, on platform: Platform, at now: Timestamp) -> Cause? {
        let (latest, pastShare) = pools.withLock { pools -> ([RecentEnrolments.Numbered], Double?) in
            guard let share = pools[platform]?.past.highestShare(of: link.number, at: now) else { return ([], nil) }
            return (pools[platform]?.recent.latest(Surge.longestRun, of: link.number) ?? [], share)
        }
        guard let pastShare, !latest.isEmpty else { return nil }
        func cause(in latest: [RecentEnrolments.Numbered]) -> Cause? {
            // Who is on a network changes more from day to day than which phones people have.
            let surge = Surge(in: latest, pastShare: pastShare, factor: signal == .crowdedNetwork ? 4 : 3)
            let marked = findings.firstIndex(with: signal, on: link, in: latest.lazy.map(\.entry.install), at: now)
            guard case let count = surge.count(markedAt: marked), count > 0 else { return nil }
            let detail =
                "\(count) of \(surge.everyone(besideLatest: count)) new \(platform.rawValue) installs, "
                + "where its share was at most \(Double(Int((pastShare * 10000).rounded(.up))) / 100)%"
            return Cause(entries: latest.prefix(count).map(\.entry), detail: marked == nil ? detail : "")
        }
        return cause(in: latest)
            ?? withoutOtherSurges(latest, than: signal, at: link, on: platform, at: now).flatMap(cause)
    }

    /// The link's latest enrolments, numbered as if those in other links' surges had not come, so that one attack does
    /// not hide another. Nil if that changes nothing.
    private func withoutOtherSurges(
        _ latest: [RecentEnrolments.Numbered], than signal: Signal, at link: Link, on platform: Platform,
        at now: Timestamp
    ) -> [RecentEnrolments.Numbered]? {
        guard latest.count > 1, now - findings.lastSurge < .minutes(15) else { return nil }
        let everyone = pools.withLock { $0[platform]?.recent.latestInstalls(Surge.longestRun) } ?? []
        let isElsewhere = findings.areInSurges(everyone.map(\.install), otherThan: signal, on: link)
        var (own, kept, skipped) = (latest[...], [RecentEnrolments.Numbered](), 0)
        for ((ordinal, _), isElsewhere) in zip(everyone, isElsewhere) {
            let next = own.first?.ordinal == ordinal ? own.popFirst() : nil
            if isElsewhere {
                skipped += 1
            } else if let next {
                kept.append(RecentEnrolments.Numbered(ordinal: ordinal + skipped, entry: next.entry))
            }
        }
        return skipped > 0 && kept.first?.entry == latest[0].entry ? kept : nil
    }

    // MARK: For the console

    /// A link's part of the last day's enrolments.
    package struct Busy: Sendable {
        package let platform: Platform
        /// Its newest. Only that install's record has the whole of a key.
        package let latest: Enrolled
        package let isNetwork: Bool
        package let installs: Int
        package let share: Double
        package let pastShare: Double?
    }

    /// The `limit` busiest keys, and as many networks.
    package func busiest(_ limit: Int, at now: Timestamp) -> [Busy] {
        pools.withLock { pools in
            let all = pools.flatMap { platform, pool in pool.recent.sharedLinks.map { (platform, $0.link, $0.count) } }
                .sorted { $0.2 > $1.2 }
            return [false, true].flatMap { isNetwork in
                Array(all.lazy.filter { (Network(id: $0.1) != nil) == isNetwork }.prefix(limit)).compactMap {
                    platform, link, count -> Busy? in
                    guard let pool = pools[platform], let latest = pool.recent.latest(1, of: link).first else {
                        return nil
                    }
                    return Busy(
                        platform: platform, latest: latest.entry, isNetwork: isNetwork, installs: count,
                        share: Double(count) / Double(pool.recent.count),
                        pastShare: pool.past.highestShare(of: link, at: now))
                }
            }
        }
    }

    /// How many enrolled between each time and the next.
    package func counts(between times: [Timestamp]) -> [Int] {
        let before = pools.withLock { pools in
            times.map { time in pools.values.reduce(0) { $0 + $1.recent.count(before: time) } }
        }
        return zip(before.dropFirst(), before).map(-)
    }

    /// How many of the last day's came through a load balancer that the policy does not list.
    package var withoutNetwork: Int { pools.withLock { $0.values.reduce(0) { $0 + $1.recent.withoutNetwork } } }

    /// For each platform that has enrolled, from when its surges can be seen.
    package var surgesSeenFrom: [Platform: Timestamp] {
        pools.withLock {
            $0.compactMapValues { ($0.past.first ?? $0.recent.oldest?.at).map { $0 + PastShares.leastAge } }
        }
    }
}
