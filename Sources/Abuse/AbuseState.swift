import Gateway
import Net
import Policy
import Primitives
import Store
import Synchronization

/// All that one replica, or one command, knows of the fleet's abuse. It follows the store, and outlasts a reload.
package final class AbuseState: StoreFollower {
    private struct Ruled {
        var rulings: Rulings = Rulings()
        var blocks: BlockSet = BlockSet([])
        var readAt: Timestamp?
        var readIn: Epoch?
        /// They are known to have changed since.
        var isOutdated: Bool = false
    }

    private static let rereadInterval: TimeSpan = .minutes(1)

    package let findings: FindingBook
    package let enrolments: EnrolmentLedger
    let visits: NetworkVisits = NetworkVisits()
    let networkKeys: NetworkKeys = NetworkKeys()
    let signals: FeedFollower<SignalEvent> = FeedFollower(.signals, maximumWaiting: 20000)
    let activity: FeedFollower<ActivityEvent> = FeedFollower(.activity, maximumWaiting: Feed.pageSize)
    /// Tells this replica's own sightings from the others'.
    let witness: UInt32 = .random(in: .min ... .max)
    /// When the index was last looked at, and how many enrolments had been read by then.
    let lastFiling: Mutex<(at: Timestamp, seen: Int)> = Mutex((.distantPast, 0))
    private let ruled: Mutex<Ruled> = Mutex(Ruled())
    private let log: Log?
    private let clock: WallClock

    /// A replica logs the blocks that it learns of, so that those made by a command are in its log too.
    package init(log: Log? = nil, clock: @escaping WallClock) {
        self.log = log
        self.clock = clock
        findings = FindingBook()
        enrolments = EnrolmentLedger(findings: findings)
    }

    package var blocks: [Block] { ruled.withLock(\.rulings).blocks(at: clock()) }

    /// The block that refuses an install of this provenance.
    package func block(on provenance: Provenance, at now: Timestamp) -> Block? {
        ruled.withLock {
            $0.blocks.block(on: provenance.key, enrolledAt: provenance.enrolledAt, at: now)
                ?? $0.blocks.block(on: provenance.networkTag, enrolledAt: provenance.enrolledAt, at: now)
        }
    }

    func block(onEnrolmentAt link: Link, at now: Timestamp) -> Block? {
        ruled.withLock { $0.blocks.block(on: link.number, enrolledAt: now, at: now) }
    }

    func knows(alias: UInt64) -> Bool { ruled.withLock { $0.blocks.knows(alias: alias) } }

    // MARK: Following the store

    /// Sends this replica's signals, and learns of the fleet's and of its blocks.
    package func follow(_ store: any Store) async throws {
        // First, so that what has been dismissed is not taken in again.
        if ruled.withLock(\.readAt) == nil { try await readRulings(from: store) }
        try await signals.follow(store) { events in
            for event in events {
                switch event {
                case .raised(let raised): _ = findings.raise(raised)
                case .deleted(let install): findings.delete(install)
                case .ruled: ruled.withLock { $0.isOutdated = true }
                }
            }
        }
        guard ruled.withLock({ exchange(&$0.isOutdated, with: false) }) else { return }
        do { try await readRulings(from: store) } catch {
            ruled.withLock { $0.isOutdated = true }
            throw error
        }
    }

    /// Writes back what the store has lost, and finds a change whose word was lost.
    func recheckRulings(in store: any Store) async throws {
        let (readAt, readIn) = ruled.withLock { ($0.readAt ?? .distantPast, $0.readIn) }
        if readIn != store.knownEpoch || clock() - readAt >= Self.rereadInterval { try await readRulings(from: store) }
    }

    func followActivity(in store: any Store, onSighting: (Sighting) -> Void) async throws {
        activity.post(findings.takeRequests(limit: 100, at: clock()))
        try await activity.follow(store) { events in
            for event in events {
                switch event {
                case .seen(let sighting): onSighting(sighting)
                case .requests(let finding, let count, let total, let at):
                    findings.addRequests(count, total: total, to: finding, at: at)
                }
            }
        }
    }

    private func readRulings(from store: any Store) async throws {
        let (own, epoch, now) = (ruled.withLock(\.rulings), store.knownEpoch, clock())
        adopt(try await Rulings.modify(in: store, at: now) { $0.merge(own, at: now) })
        ruled.withLock { ($0.readAt, $0.readIn) = (now, epoch) }
    }

    private func adopt(_ stored: Rulings) {
        let now = clock()
        let change = ruled.withLock { ruled -> (old: Rulings?, new: Rulings)? in
            let old = ruled.rulings
            ruled.rulings.merge(stored, at: now)
            guard ruled.rulings != old else { return nil }
            ruled.blocks = BlockSet(ruled.rulings.blocks.values)
            return (ruled.readAt == nil ? nil : old, ruled.rulings)
        }
        guard let (old, new) = change else { return }
        findings.adopt(Array(new.dismissals.values))
        guard let old else { return }
        for block in new.blocks.values where block.changedAt != old.blocks[block.number]?.changedAt {
            write("block", block)
        }
        for block in old.blocks.values where new.blocks[block.number] == nil { write("unblock", block) }
    }

    private func write(_ event: String, _ block: Block) {
        log?.event(
            event,
            [
                "id": block.id, "kind": block.link.kind, "value": block.link.value, "since": block.since,
                "until": block.until,
            ])
    }

    // MARK: Operators' changes

    /// Changes blocks or dismissals, here at once and on every replica at its next reading.
    package func rule(in store: any Store, _ change: (inout Rulings) -> Void) async throws {
        adopt(try await Rulings.modify(in: store, at: clock(), change))
        try await store.add(SignalEvent.ruled.bytes, to: .signals)
    }

    /// Adds what lets the block find the installs that enrolled before it. `samples` are some of a key's.
    package func complete(_ block: inout Block, samples: [Install], in store: any Store) async throws {
        block.aliases.formUnion(
            samples.filter { $0.attestationKey.map(Link.attestationKey) == block.link }.compactMap(\.certificateNumber))
        guard case .network(let network) = block.link else { return }
        let now = clock()
        for day in max(block.since?.day ?? 0, now.day - NetworkKeys.days)..<max(block.since?.day ?? 0, now.day) + 2 {
            guard let key = try await NetworkKeys.stored(ofDay: day, in: store, at: now) else { continue }
            block.aliases.insert(NetworkKeys.tag(of: network, under: key))
        }
    }

    /// Takes a deleted install out of every finding and search.
    package func forget(_ install: Install, in store: any Store, index: EnrolmentIndex) async throws {
        guard let id = InstallID(install.id) else { return }
        findings.delete(id)
        try await store.add(SignalEvent.deleted(id).bytes, to: .signals)
        try await store.add(EnrolmentEvent.deleted(id).bytes, to: .enrolments)
        try await index.remove(install)
    }
}
