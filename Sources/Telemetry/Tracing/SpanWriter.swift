import Gateway
import Primitives

/// Writes one span in OTLP's JSON: ids in hex, kinds as numbers, and 64-bit numbers as strings.
struct SpanWriter {
    enum Kind: Int {
        case server = 2
        case client = 3
    }

    private var out: Bytes = []
    private var hasAttributes: Bool = false

    /// `time` is in microseconds since 1970.
    init(_ kind: Kind, name: String, id: String, parentID: String?, in trace: Trace, time: ClosedRange<Int>) {
        out.reserveCapacity(kind == .server ? 1536 : 768)
        put("{\"traceId\":", trace.traceID)
        put(",\"spanId\":", id)
        if let parentID { put(",\"parentSpanId\":", parentID) }
        put(",\"name\":", name)
        out.add(",\"kind\":")
        out.add(decimal: kind.rawValue)
        out.add(",\"startTimeUnixNano\":\"")
        out.add(decimal: time.lowerBound)
        out.add("000\",\"endTimeUnixNano\":\"")
        out.add(decimal: time.upperBound)
        out.add("000\"")
        if kind == .server, let link = trace.link {
            put(",\"links\":[{\"traceId\":", link.traceID)
            put(",\"spanId\":", link.spanID)
            out.add("}]")
        }
        out.add(",\"attributes\":[")
    }

    mutating func add(_ key: StaticString, _ text: String?) {
        guard let text else { return }
        begin(key)
        put("\"stringValue\":", text)
        out.add("}}")
    }

    mutating func add(_ key: StaticString, number: Int?) {
        guard let number else { return }
        begin(key)
        out.add("\"intValue\":\"")
        out.add(decimal: number)
        out.add("\"}}")
    }

    /// With an `error`, which is a status or one of a few fixed words, the span has failed.
    consuming func finish(error: String?) -> Bytes {
        add("error.type", error)
        out.add(error == nil ? "]}" : "],\"status\":{\"code\":2}}")
        return out
    }

    private mutating func begin(_ key: StaticString) {
        out.add(hasAttributes ? ",{\"key\":\"" : "{\"key\":\"")
        out.add(key)
        out.add("\",\"value\":{")
        hasAttributes = true
    }

    private mutating func put(_ label: StaticString, _ text: String) {
        out.add(label)
        out.add(quoted: text)
    }
}
