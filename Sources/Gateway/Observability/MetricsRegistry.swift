import Primitives
import Synchronization

/// Counts by metric and label values.
package struct MetricsRegistry: Sendable {
    package struct Key: Hashable {
        package let metric: Metric
        package let labels: [String]

        package init(metric: Metric, labels: [String]) {
            self.metric = metric
            self.labels = labels
        }
    }

    package var counts: [Key: Int] = [:]
    package var histograms: [Key: Histogram] = [:]

    package init() {}

    package mutating func add(_ metric: Metric, _ labels: [String] = [], _ amount: Int = 1) {
        counts[Key(metric: metric, labels: labels), default: 0] += amount
    }

    package mutating func merge(_ other: MetricsRegistry) {
        counts.merge(other.counts, uniquingKeysWith: +)
        histograms.merge(other.histograms) { $0.adding($1) }
    }
}

/// Metrics as they stood, which are quick to take and slow to add up. Any thread may call it.
package typealias MetricsSnapshot = @Sendable () -> MetricsRegistry

package struct Histogram: Sendable {
    /// In microseconds.
    package static let bounds: [Int] = [
        250, 500, 1000, 2500, 5000, 10000, 25000, 50000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000, 10_000_000,
    ]

    /// One for each bound, and one for all that is longer.
    package private(set) var buckets: [Int] = Array(repeating: 0, count: Histogram.bounds.count + 1)
    package private(set) var sum: Int = 0

    package init() {}

    package mutating func observe(microseconds: Int) {
        buckets[Self.bounds.firstIndex { microseconds <= $0 } ?? Self.bounds.count] += 1
        sum &+= microseconds
    }

    func adding(_ other: Histogram) -> Histogram {
        var total = self
        total.buckets = zip(buckets, other.buckets).map(+)
        total.sum &+= other.sum
        return total
    }
}

/// Counts that any thread may add to. Each loop has its own, so that they seldom contend.
package final class Counters: Sendable {
    private let tally: Mutex<MetricsRegistry> = Mutex(MetricsRegistry())

    package init() {}

    package var snapshot: MetricsRegistry { tally.withLock { $0 } }

    package func count(_ metric: Metric, _ labels: String...) { tally.withLock { $0.add(metric, labels) } }

    package func add(_ amount: Int, to metric: Metric, _ labels: String...) {
        tally.withLock { $0.add(metric, labels, amount) }
    }
}
