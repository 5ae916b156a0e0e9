import Gateway
import Policy
import Primitives
import Store

/// The fleet's override in the store. Each replica follows it, and writes a later one back, so that neither an outage
/// nor a loss of data starts or ends one.
package struct StoredOverride {
    private let store: any Store

    package init(store: any Store) { self.store = store }

    package func read() async throws -> Override? { try await store.value(StoreKey.override).flatMap(Override.init) }

    /// Gives the order that holds afterwards, which is another if a later one has come first.
    package func give(_ order: Override, clock: WallClock) async throws -> Override {
        var latest = order
        try await store.modifyValue(StoreKey.override, ttl: Override.longest) { stored in
            latest = order
            guard let other = stored.flatMap(Override.init), other != order, other.givenAt >= order.givenAt else {
                return order.encoded
            }
            // One from the future was given by a clock that is ahead, and must not hold for good.
            if other.givenAt >= clock() { latest.givenAt = other.givenAt + .milliseconds(1) } else { latest = other }
            return latest.encoded
        }
        return latest
    }

    /// Leaves both with the later order.
    package func reconcile(with replica: OverrideSwitch, at now: Timestamp) async throws {
        let stored = try await store.value(StoreKey.override)
        let order = stored.flatMap(Override.init)
        if let order { replica.adopt(order, at: now) }
        if let own = replica.worthKeeping(at: now), own.givenAt > order?.givenAt ?? .distantPast {
            _ = try await store.compareAndSwap(StoreKey.override, from: stored, to: own.encoded, ttl: Override.longest)
        }
    }
}

extension Override {
    /// An order that begins now. Nil relaxes nothing.
    package init(_ relaxation: Relaxation?, for span: TimeSpan, at now: Timestamp) throws(InvalidAction) {
        guard relaxation == nil || span > .zero && span <= Self.longest else {
            throw InvalidAction("an override lasts for more than 0s and at most \(Self.longest)")
        }
        self.init(relaxation, givenAt: now, until: now + span)
    }

    fileprivate init?(_ encoded: Bytes) {
        guard let json = try? JSON(parsing: encoded), let given = json["at"].int, let until = json["until"].int else {
            return nil
        }
        self.init(
            json["relax"].string.flatMap(Relaxation.init), givenAt: Timestamp(milliseconds: given),
            until: Timestamp(milliseconds: until))
    }

    fileprivate var encoded: Bytes {
        JSON.of(["relax": relaxation?.rawValue, "at": givenAt.milliseconds, "until": until.milliseconds]).encoded
    }

    package func auditEntry(by author: AuditEntry.Author, at now: Timestamp) -> AuditEntry {
        AuditEntry(
            time: now, author: author, action: relaxation == nil ? .overrideEnded : .overrideStarted,
            target: .many("the fleet"), detail: relaxation.map { "\($0.rawValue) until \(until)" })
    }
}
