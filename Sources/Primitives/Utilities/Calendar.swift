import CPOSIX

extension Timestamp: CustomStringConvertible {
    /// Nil for a date that the calendar does not have.
    package init?(year: Int, month: Int, day: Int, hour: Int = 0, minute: Int = 0, second: Int = 0) {
        guard (0...9999).contains(year), (1...12).contains(month), (1...31).contains(day),
            (0...23).contains(hour), (0...59).contains(minute), (0...60).contains(second)
        else { return nil }
        var parts = tm()
        parts.tm_year = Int32(year - 1900)
        parts.tm_mon = Int32(month - 1)
        parts.tm_mday = Int32(day)
        let midnight = timegm(&parts)
        guard parts.tm_mday == day else { return nil }
        self.init(seconds: midnight + hour * 3600 + minute * 60 + second)
    }

    /// A bare date means the start of that day, in UTC.
    package init?(timeOrDate text: String) {
        guard let time = Timestamp(rfc3339: text) ?? Timestamp(rfc3339: text + "T00:00:00Z") else { return nil }
        self = time
    }

    /// Reads a time such as `2026-04-21T18:13:12.153Z` or `2026-04-21T20:13:12+02:00`.
    public init?(rfc3339 text: String) {
        let bytes = text.bytes
        guard (20...40).contains(bytes.count), bytes[4].is("-"), bytes[7].is("-"), bytes[10].lowercased.is("t"),
            bytes[13].is(":"), bytes[16].is(":"),
            let whole = Timestamp(digits: bytes[..<19].filter(\.isDigit)[...])
        else { return nil }
        var rest = bytes[19...]
        var fraction = 0
        if rest.first?.is(".") == true {
            let digits = rest.dropFirst().prefix(while: \.isDigit)
            guard !digits.isEmpty, let value = (digits + "00".utf8).prefix(3).decimal else { return nil }
            rest = rest.dropFirst(digits.count + 1)
            fraction = value
        }
        guard let offset = Self.zoneOffset(Bytes(rest)) else { return nil }
        self = whole + .milliseconds(fraction) - offset
    }

    /// Reads `YYYYMMDDhhmmss`.
    init?(digits: ByteSlice) {
        guard digits.count == 14, let n = digits.decimal else { return nil }
        self.init(
            year: n / 10_000_000_000, month: n / 100_000_000 % 100, day: n / 1_000_000 % 100,
            hour: n / 10000 % 100, minute: n / 100 % 100, second: n % 100)
    }

    private static func zoneOffset(_ zone: Bytes) -> TimeSpan? {
        if zone[...].equalsIgnoringCase("z") { return .zero }
        guard zone.count == 6, zone[0].is("+") || zone[0].is("-"), zone[3].is(":"),
            let hours = zone[1...2].decimal, let minutes = zone[4...5].decimal, hours < 24, minutes < 60
        else { return nil }
        return .minutes((hours * 60 + minutes) * (zone[0].is("-") ? -1 : 1))
    }

    private var parts: tm {
        var time = time_t(seconds)
        var parts = tm()
        gmtime_r(&time, &parts)
        return parts
    }

    package var year: Int { Int(parts.tm_year) + 1900 }
    /// As in `Sun, 06 Nov 1994 08:49:37 GMT`.
    package var httpDate: String { formatted("%a, %d %b %Y %H:%M:%S GMT") }

    /// RFC 3339 in UTC, with milliseconds when there are any.
    public var description: String {
        let fraction = (milliseconds % 1000 + 1000) % 1000
        return formatted("%FT%T") + (fraction == 0 ? "Z" : "." + String(1000 + fraction).dropFirst() + "Z")
    }

    private func formatted(_ format: String) -> String {
        var parts = parts
        var text = [CChar](repeating: 0, count: 40)
        let count = strftime(&text, text.count, format, &parts)
        return text.prefix(count).map(UInt8.init(truncatingIfNeeded:)).text
    }
}
