import Primitives

extension Policy.Telemetry {
    mutating func read(_ section: Section) {
        collector = section["otlp"]?.url
        sample = section["sample"]?.parse("a share from 0% to 100%, such as 1% or 0.1%") {
            $0.percentage.map { $0 / 100 }
        }
        serviceName = section["service_name"]?.nonEmptyText
        headers = (section["headers"]?.entries ?? []).compactMap { key, value in
            let text = value.parse("one line of printable ASCII", isSecret: true) { $0.isHeaderValue ? $0 : nil }
            guard let name = key.headerName, let text else { return nil }
            return (name, text)
        }
    }
}
