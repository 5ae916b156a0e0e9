import Net
import Primitives
import Store

/// The fleet's statistics in the store: one list for each hour of the last day, with its trend by the minute, and one for
/// each of the last 30 days, with its trend by the hour.
package struct StatsArchive {
    /// The numbers are minutes.
    package enum Period: Int, CaseIterable, Sendable {
        case hour = 60
        case day = 1440

        /// Of its trend.
        package var step: Int { self == .hour ? 1 : 60 }
        fileprivate var lifetime: TimeSpan { self == .hour ? .hours(25) : .days(31) }

        func start(at minute: Int) -> Int { minute - minute % rawValue }
    }

    package enum Contents: Sendable {
        case routes
        /// The breakdowns by `ClientSeries`, which earlier releases do not read.
        case clients
    }

    /// What the store has for a stretch of time.
    package struct Extract: Sendable {
        package let period: Period
        /// Oldest first, each with its first minute.
        package let buckets: [(start: Int, pieces: [ByteSlice])]
    }

    package static let longestWindow: Int = 30 * 24

    private let store: any Store

    private let contents: Contents

    package init(store: any Store, of contents: Contents = .routes) {
        self.store = store
        self.contents = contents
    }

    private func list(_ period: Period, at minute: Int) -> CompactedList {
        let kind = contents == .clients ? "clients-\(period)" : "\(period)"
        let name = StoreKey.stats(period: kind, start: period.start(at: minute))
        return CompactedList(name: name, lifetime: period.lifetime, store: store) { [contents] in
            var sum = Stats(merging: $0)
            if contents == .clients { sum.fitClients() } else { sum.fit() }
            return sum.encoded
        }
    }

    /// `statistics` lie within the hour of `minute`.
    package func add(_ stats: Stats, at minute: Int) async throws {
        if contents == .clients {
            // They have no trend, and may have any number of names.
            let piece = await inBackground {
                var fitted = stats
                fitted.fitClients()
                return fitted.encoded
            }
            for period in Period.allCases { try await list(period, at: minute).add(piece) }
            return
        }
        for period in Period.allCases {
            var stepped = stats
            for (name, route) in stats.routes { stepped.routes[name]?.trend = route.trend(every: period.step) }
            try await list(period, at: minute).add(stepped.encoded)
        }
    }

    /// Shrinks the lists that were being written at `minute` and no longer are.
    package func close(at minute: Int, now: Int) async throws {
        for period in Period.allCases where period.start(at: minute) != period.start(at: now) {
            try await list(period, at: minute).compact()
        }
    }

    /// The last `hours`, from the start of the hour or day in which they begin.
    package func extract(hours: Int, at now: Timestamp) async throws -> Extract {
        let period: Period = hours <= 24 ? .hour : .day
        var buckets: [(start: Int, pieces: [ByteSlice])] = []
        // One at a time, so that requests' own commands get between them.
        for start in stride(from: period.start(at: now.minute - hours * 60), through: now.minute, by: period.rawValue) {
            buckets.append((start, try await list(period, at: start).pieces()))
        }
        return Extract(period: period, buckets: buckets)
    }
}

extension Timestamp {
    /// Counted from 1970.
    package var minute: Int { milliseconds / 60000 }
}
