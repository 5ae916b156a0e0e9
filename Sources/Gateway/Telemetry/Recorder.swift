import HTTP
import Net
import Policy
import Primitives

/// One loop's counts, access log and recent refusals.
final class Recorder {
    static let maximumRefusals: Int = 1000
    /// Past this many series, new ones lose their app version.
    static let maximumSeries: Int = 10000

    fileprivate var tally: MetricsRegistry = MetricsRegistry()
    private var series: [SeriesKey: Series] = [:]
    private var timings: [String: Timings] = [:]
    private var refusals: [AccessRecord] = []
    private var nextRefusal: Int = 0
    private var lines: Bytes = []
    private let log: Log
    private let loop: EventLoop

    private struct SeriesKey: Hashable {
        let route: String
        let outcome: Outcome
        let platform: Platform?
        let tier: String
        var version: String
        let code: RefusalCode?
        let reason: String
    }

    private final class Timings {
        var whole: Histogram = Histogram()
        var own: Histogram = Histogram()
    }

    private final class Series {
        let key: SeriesKey
        let timings: Timings
        var count: Int = 0

        init(_ key: SeriesKey, timings: Timings) {
            self.key = key
            self.timings = timings
        }
    }

    /// Most requests belong to the same series as one just before, and comparing is cheaper than hashing.
    private var recent: [Series] = []

    init(log: Log, on loop: EventLoop) {
        self.log = log
        self.loop = loop
    }

    func record(_ visit: Visit) {
        let subject = visit.subject
        let elapsed = monotonicMicroseconds() - visit.startedAt
        let found = series(
            for: SeriesKey(
                route: visit.endpoint ?? visit.route?.name ?? "", outcome: visit.outcome,
                platform: subject?.platform ?? visit.claimedPlatform,
                tier: subject?.tier ?? "", version: subject?.versionLabel ?? "", code: visit.refusal?.code,
                reason: visit.refusal?.reason ?? ""))
        found.count += 1
        found.timings.whole.observe(microseconds: elapsed)
        found.timings.own.observe(microseconds: visit.forwardedAt.map { $0 - visit.startedAt } ?? elapsed)

        let mode = visit.configuration.policy.accessLog
        guard visit.refusal != nil || mode == .all else { return }
        let record = AccessRecord(visit, microseconds: elapsed)
        if visit.refusal != nil {
            if refusals.count < Self.maximumRefusals { refusals.append(record) } else { refusals[nextRefusal] = record }
            nextRefusal = (nextRefusal + 1) % Self.maximumRefusals
        }
        guard mode != .none else { return }
        // Lines gather for a moment, so that the log's thread is woken for many at once.
        if lines.isEmpty {
            loop.spawn { [self] in
                await loop.sleep(.milliseconds(10))
                flush()
            }
        }
        record.write(into: &lines)
    }

    private func series(for key: SeriesKey) -> Series {
        for known in recent where known.key == key { return known }
        var key = key
        if series.count >= Self.maximumSeries, series[key] == nil { key.version = "other" }
        let found = series[key] ?? Series(key, timings: timings[key.route] ?? Timings())
        series[key] = found
        timings[key.route] = found.timings
        recent = [found] + recent.prefix(3)
        return found
    }

    func flush() {
        guard !lines.isEmpty else { return }
        log.write(lines)
        lines = []
    }

    var snapshot: MetricsRegistry {
        var all = tally
        for (key, found) in series {
            let labels = [
                key.route, key.outcome.rawValue, key.platform?.rawValue ?? "", key.tier, key.version,
                key.code?.rawValue ?? "", key.reason,
            ]
            all.add(.requests, labels, found.count)
        }
        for (route, found) in timings {
            all.histograms[MetricsRegistry.Key(metric: .requestDuration, labels: [route])] = found.whole
            all.histograms[MetricsRegistry.Key(metric: .gatewayDuration, labels: [route])] = found.own
        }
        return all
    }

    var totalsByOutcome: [String: Int] {
        Dictionary(series.map { ($0.outcome.rawValue, $1.count) }, uniquingKeysWith: +)
    }

    var recentRefusals: [AccessRecord] { refusals }
}

extension Worker {
    /// Every request ends here, whatever became of it.
    func record(_ visit: Visit) {
        if visit.heldBytes > 0 { services.heldBodies.release(visit.heldBytes) }
        if let reason = visit.unavailability { noteUnavailable(reason, visit) }
        recorder.record(visit)
        if visit.configuration.candidate != nil { compareWithCandidate(visit) }
    }

    func count(_ metric: Metric, _ labels: String...) { recorder.tally.add(metric, labels) }
}
