import Gateway
import Policy
import Primitives

/// One loop's counts and timings of requests.
package final class RequestMetrics: TelemetrySink {
    /// Past this many series, new ones lose their app version.
    private static let maximumSeries: Int = 10000

    private struct SeriesKey: Hashable {
        let route: String
        let outcome: Outcome
        let app: String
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

    private let versions: VersionLabels
    private var series: [SeriesKey: Series] = [:]
    private var timings: [String: Timings] = [:]
    /// Most requests belong to the same series as one just before, and comparing is cheaper than hashing.
    private var recent: [Series] = []

    package init(versions: VersionLabels) { self.versions = versions }

    package func take(_ record: borrowing RequestRecord, of context: RequestContext) {
        let elapsed = monotonicMicroseconds() - context.startedAt
        let found = series(
            for: SeriesKey(
                route: record.routeName ?? "", outcome: record.outcome, app: record.app ?? "",
                platform: record.platform,
                tier: record.claims?.tier ?? "", version: versions.label(for: record.claims),
                code: record.failure?.code, reason: record.failure?.reason ?? ""))
        found.count += 1
        found.timings.whole.observe(microseconds: elapsed)
        found.timings.own.observe(microseconds: record.forwardedAt.map { $0 - context.startedAt } ?? elapsed)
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

    package var snapshot: MetricsSnapshot {
        let counts = series.values.map { ($0.key, $0.count) }
        let times = timings.map { ($0.key, $0.value.whole, $0.value.own) }
        return {
            var all = MetricsRegistry()
            for (key, count) in counts {
                let labels = [
                    key.route, key.outcome.rawValue, key.platform?.rawValue ?? "", key.tier, key.version,
                    key.code?.rawValue ?? "", key.reason, key.app,
                ]
                all.add(.requests, labels, count)
            }
            for (route, whole, own) in times {
                all.histograms[MetricsRegistry.Key(metric: .requestDuration, labels: [route])] = whole
                all.histograms[MetricsRegistry.Key(metric: .gatewayDuration, labels: [route])] = own
            }
            return all
        }
    }

}
