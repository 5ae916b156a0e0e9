import Primitives

/// What a load run saw.
package struct LoadReport: Sendable {
    /// What became of an attack's attempts.
    package struct Tally: Sendable {
        package var stopped: Int = 0
        package var reachedAPI: Int = 0

        func adding(_ result: Attack.Result) -> Tally {
            Tally(
                stopped: stopped + (result == .stopped ? 1 : 0),
                reachedAPI: reachedAPI + (result == .reachedAPI ? 1 : 0))
        }
    }

    package internal(set) var attack: Tally?
    package private(set) var outcomes: [String: Int] = [:]
    package private(set) var unexpected: [String: Int] = [:]
    package private(set) var completed: Int = 0
    package var seconds: Double = 0
    /// Why the figures may show the generator's limit and not the gateway's.
    package var generatorLimit: String?
    /// Counts by latency, in buckets 1/64 of a doubling wide.
    private var buckets: [Int] = Array(repeating: 0, count: 64 * 40)

    mutating func record(_ outcome: String, isExpected: Bool, microseconds: Int) {
        // A server chooses this text, so only so many kinds are kept apart.
        let outcome = outcomes.count < 64 || outcomes[outcome] != nil ? outcome.clipped(to: 80) : "other"
        outcomes[outcome, default: 0] += 1
        if !isExpected { unexpected[outcome, default: 0] += 1 }
        completed += 1
        let value = min(max(microseconds, 0), 1 << 40)
        let shift = max(0, Int.bitWidth - value.leadingZeroBitCount - 7)
        buckets[shift * 64 + value >> shift] += 1
    }

    /// The latency, in milliseconds, that this share of operations did not exceed.
    package func latency(at share: Double) -> Double {
        var remaining = max(1, Int((Double(completed) * share).rounded(.up)))
        for (index, count) in buckets.enumerated() {
            remaining -= count
            let shift = max(0, index / 64 - 1)
            if remaining <= 0 { return Double((index - shift * 64 + 1) << shift - 1) / 1000 }
        }
        return 0
    }

    package var percentiles: [(name: String, milliseconds: Double)] {
        [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p99.9", 0.999), ("max", 1)].map { ($0, latency(at: $1)) }
    }

    package var throughput: Int { seconds > 0 ? Int((Double(completed) / seconds).rounded()) : 0 }

    package var json: JSON {
        .of([
            "operations": completed, "seconds": seconds, "per_second": throughput,
            "latency_ms": JSON.object(percentiles.map { JSON.Member($0.name, $0.milliseconds.json) }),
            "outcomes": outcomes,
            "unexpected": unexpected, "generator_limit": generatorLimit, "stopped": attack?.stopped,
            "reached_api": attack?.reachedAPI,
        ])
    }
}
