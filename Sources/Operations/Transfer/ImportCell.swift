import Primitives

/// One value of a row, and the ways in which databases and spreadsheets spell each type.
package struct ImportCell: Equatable {
    /// The column's name as the file has it.
    let name: String
    let column: ImportColumn
    package let text: String

    private static let nulls: Set<String> = ["", "null", "\\n", "<null>", "(null)", "nil", "none", "nan", "nat"]
    private static let flags: [String: Bool] = [
        "true": true, "t": true, "yes": true, "y": true, "on": true, "1": true, "1.0": true, "-1": true,
        "false": false, "f": false, "no": false, "n": false, "off": false, "0": false, "0.0": false,
    ]

    init(name: String, column: ImportColumn, text: String) {
        self.name = name
        self.column = column
        self.text = text.trimmed
    }

    var isNull: Bool { text.utf8.count <= 6 && Self.nulls.contains(text.lowercased()) }
    var flag: Bool? { Self.flags[text.lowercased()] }

    /// The fault of a value that cannot be read, with the way to settle it.
    func unreadable(expected: String, fix: String) -> Malformed {
        let seen = text.redacted.clipped(to: 40)
        return Malformed("expected \(expected) in \(name.redacted.clipped(to: 40)), saw \(seen); \(fix)")
    }

    // MARK: Binary

    /// The bytes that the text may stand for. Some text is both hex and base64, so the caller takes what fits.
    var binaryReadings: [Bytes] {
        var digits = text.slice
        if let prefix = ["\\\\x", "\\x", "0x", "0X", "x'", "X'"].first(where: text.hasPrefix) {
            digits = digits.dropFirst(prefix.utf8.count).prefix { !$0.is("'") }
        }
        return [Bytes(hex: digits.text), unescaped.wrappedBase64Decoded].compactMap { $0 }
    }

    /// With the line breaks that tab-separated dumps write as `\n`.
    var unescaped: String {
        text.utf8.contains { $0.is("\\") } ? text.replacing("\\n", with: "\n").replacing("\\r", with: "\r") : text
    }

    // MARK: Numbers

    /// A whole number, and whether an exponent stands for some of its digits. Nil also for `1.000` and `1,000`, which have two
    /// readings.
    var wholeNumber: (value: Int, mayBeRounded: Bool)? {
        if let plain = text.slice.decimal { return (plain, false) }
        let groups = text.split(omittingEmptySubsequences: false) { ".,'’_".contains($0) || $0.isWhitespace }
        if groups.count > 1, (1...3).contains(groups[0].count), groups.dropFirst().allSatisfy({ $0.count == 3 }),
            let grouped = groups.joined().slice.decimal
        {
            let separators = Set(text.filter { !$0.isNumber })
            let mayBeDecimalMark = groups.count == 2 && !separators.isDisjoint(with: ".,")
            return separators.count > 1 || mayBeDecimalMark ? nil : (grouped, false)
        }
        let number = text.lowercased().bytes.map { $0.is(",") ? UInt8(ascii: ".") : $0 }
        guard number.allSatisfy({ $0.isDigit || ".e+".utf8.contains($0) }),
            let value = Double(number.text).flatMap(Int.init(exactly:))
        else { return nil }
        let digits = number.prefix { !$0.is("e") }.filter(\.isDigit).drop { $0.is("0") }
        return (value, number.contains { $0.is("e") } && value > 0 && digits.count < String(value).utf8.count)
    }

    // MARK: Times

    /// What MySQL and Go write for no time at all.
    var isZeroTime: Bool { text.hasPrefix("0000-00-00") || text.hasPrefix("0001-01-01") }

    /// A date with the year first, perhaps with a time and a zone; or seconds or milliseconds since 1970.
    var time: Timestamp? {
        if let number = Double(text), (1e9..<1e13).contains(number) {
            return Timestamp(milliseconds: Int(number < 1e10 ? number * 1000 : number))
        }
        var rest = text.slice
        guard rest.count >= 10 else { return nil }
        let date = rest.prefix(10).map { $0.is("/") ? UInt8(ascii: "-") : $0 }.text
        guard rest.count > 10 else { return Timestamp(rfc3339: date + "T00:00:00Z") }
        rest = rest.dropFirst(10)
        guard let separator = rest.popFirst(), separator.isBlank || separator.lowercased.is("t") else { return nil }
        let clock = rest.prefix { $0.isDigit || $0.is(":") || $0.is(".") }
        guard let zone = Self.zone(rest.dropFirst(clock.count).trimmed) else { return nil }
        return Timestamp(rfc3339: date + "T" + clock.text + (clock.count == 5 ? ":00" : "") + zone)
    }

    /// A zone as RFC 3339 writes it. None means UTC.
    private static func zone(_ text: ByteSlice) -> String? {
        if ["", "Z", "UTC", "GMT"].contains(text.text.uppercased()) { return "Z" }
        // Go adds the zone's name after its offset.
        let offset = text.prefix { !$0.isBlank }.filter { !$0.is(":") }
        guard offset.count == 3 || offset.count == 5 else { return nil }
        return offset.prefix(3).text + ":" + (offset.count == 5 ? offset.suffix(2).text : "00")
    }
}
