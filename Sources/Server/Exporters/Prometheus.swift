import Gateway
import Primitives

extension MetricsRegistry {
    /// Prometheus's text format.
    var prometheusText: String {
        var lines: [String] = []
        for metric in Metric.allCases {
            let name = metric.rawValue
            let type = metric.kind.rawValue
            lines += ["# HELP \(name) \(metric.description.help)", "# TYPE \(name) \(type)"]
            lines += counts.filter { $0.key.metric == metric }.map { "\(name)\(Self.labels($0.key)) \($0.value)" }
                .sorted()
            for (key, histogram) in histograms where key.metric == metric {
                var total = 0
                for (bound, count) in zip(
                    Histogram.bounds.map { String(Double($0) / 1e6) } + ["+Inf"], histogram.buckets)
                {
                    total += count
                    lines.append("\(name)_bucket\(Self.labels(key, and: [("le", bound)])) \(total)")
                }
                lines += [
                    "\(name)_sum\(Self.labels(key)) \(Double(histogram.sum) / 1e6)",
                    "\(name)_count\(Self.labels(key)) \(total)",
                ]
            }
        }
        return lines.joined(separator: "\n") + "\n"
    }

    private static func labels(_ key: Key, and more: [(String, String)] = []) -> String {
        let pairs = (zip(key.metric.description.labels, key.labels) + more).map { name, value in
            "\(name)=\"\(value.printable.replacing("\\", with: "\\\\").replacing("\"", with: "\\\""))\""
        }
        return pairs.isEmpty ? "" : "{" + pairs.joined(separator: ",") + "}"
    }
}
