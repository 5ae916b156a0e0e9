import Gateway
import Primitives

extension MetricsRegistry {
    private static let bucketBounds: [String] = Histogram.bounds.map { String(Double($0) / 1e6) } + ["+Inf"]

    /// Prometheus's text format.
    var prometheusText: Bytes {
        var lines: [Metric: [String]] = [:]
        for (key, count) in counts {
            let labels = key.labels.isEmpty ? "" : "{\(Self.labels(key))}"
            lines[key.metric, default: []].append("\(key.metric.rawValue)\(labels) \(count)\n")
        }
        for (key, histogram) in histograms { lines[key.metric, default: []].append(Self.text(of: histogram, key)) }
        var text = Bytes()
        for metric in Metric.allCases {
            let name = metric.rawValue
            text += "# HELP \(name) \(metric.description.help)\n# TYPE \(name) \(metric.kind.rawValue)\n".utf8
            for line in (lines[metric] ?? []).sorted() { text += line.utf8 }
        }
        return text
    }

    private static func text(of histogram: Histogram, _ key: Key) -> String {
        let (name, labels) = (key.metric.rawValue, labels(key))
        var text = ""
        var total = 0
        for (bound, count) in zip(bucketBounds, histogram.buckets) {
            total += count
            text += "\(name)_bucket{\(labels),le=\"\(bound)\"} \(total)\n"
        }
        return text + "\(name)_sum{\(labels)} \(Double(histogram.sum) / 1e6)\n\(name)_count{\(labels)} \(total)\n"
    }

    private static func labels(_ key: Key) -> String {
        zip(key.metric.description.labels, key.labels).map { name, value in
            let isPlain = value.utf8.allSatisfy { $0 >= 32 && $0 < 127 && !$0.is("\\") && !$0.is("\"") }
            let text = isPlain ? value : value.printable.replacing("\\", with: "\\\\").replacing("\"", with: "\\\"")
            return "\(name)=\"\(text)\""
        }.joined(separator: ",")
    }
}
