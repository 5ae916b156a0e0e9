import Primitives

/// The kinds of scalar that a policy holds.
extension Value {
    var flag: Bool? { parse("true or false", Self.flag) }

    static func flag(_ text: String) -> Bool? {
        ["true": true, "yes": true, "on": true, "false": false, "no": false, "off": false][text.lowercased()]
    }

    func number(in range: ClosedRange<Int>) -> Int? {
        parse("a whole number from \(range.lowerBound) to \(range.upperBound)") { text in
            text.filter { $0 != "_" }.slice.decimal.flatMap { range.contains($0) ? $0 : nil }
        }
    }

    var duration: TimeSpan? { duration(in: .milliseconds(1)...TimeSpan.days(3650)) }
    var durationOrZero: TimeSpan? { duration(in: .zero...TimeSpan.days(3650)) }

    func duration(in range: ClosedRange<TimeSpan>) -> TimeSpan? {
        parse("a time with its unit (ms, s, m, h or d), from \(range.lowerBound) to \(range.upperBound)") { text in
            (text == "0" ? .zero : TimeSpan(text)).flatMap { range.contains($0) ? $0 : nil }
        }
    }

    func size(in range: ClosedRange<Int>) -> Int? {
        let units = [
            "": 1, "b": 1, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30, "kb": 1000, "mb": 1_000_000,
            "gb": 1_000_000_000,
        ]
        return parse("a size such as 64KiB or 1MiB, from \(range.lowerBound) to \(range.upperBound) bytes") { text in
            let digits = text.slice.prefix(while: \.isDigit)
            guard let count = digits.decimal, let unit = units[text.dropFirst(digits.count).trimmed.lowercased()],
                count <= range.upperBound / unit, count * unit >= range.lowerBound
            else { return nil }
            return count * unit
        }
    }

    var rate: Rate? {
        parse("a rate such as 80/s, 60/m or 1000/h") { text in
            guard let (count, unit) = text.cut(at: "/"), let count = count.trimmed.slice.decimal,
                (1...1_000_000_000).contains(count),
                let period = TimeSpan(unit.trimmed) ?? TimeSpan("1" + unit.trimmed),
                period > .zero, period <= .days(365)
            else { return nil }
            return Rate(count: count, period: period)
        }
    }

    /// One of `names`, in any case.
    func choice(of names: [String]) -> String? {
        context.vocabulary?.choices[keyPath, default: []].formUnion(names)
        return parse("") { text in
            if let match = names.first(where: { $0 == text })
                ?? names.first(where: { $0.lowercased() == text.lowercased() })
            {
                return match
            }
            let fix =
                text.nearest(in: names).map { "did you mean `\($0)`?" } ?? "use one of \(names.joined(separator: ", "))"
            throw Problem("`\(name)` cannot be \(quoted(text))", fix: names.isEmpty ? "define it first" : fix)
        }
    }

    func choice<Option: CaseIterable & RawRepresentable<String>>() -> Option? {
        choice(of: Option.allCases.map(\.rawValue)).flatMap(Option.init(rawValue:))
    }

    /// A name that is safe in a header, a metric and a store key.
    var identifier: String? {
        parse("a name of at most 64 letters, digits, dots, dashes and underscores") { text in
            text.isPlainName && text.utf8.count <= 64 ? text : nil
        }
    }

    var nonEmptyText: String? { parse("some text") { $0.isEmpty ? nil : $0 } }

    var addressRange: IPRange? { parse("an address or a block such as 10.0.0.0/8", IPRange.init) }

    /// The name of a cookie or a header.
    var token: String? {
        parse("a name of letters, digits, dots, dashes and underscores") { $0.isPlainName ? $0 : nil }
    }

    /// A header that is neither the gateway's own nor part of a message's framing.
    var headerName: String? {
        guard let name = token else { return nil }
        let reserved = [
            "host", "content-length", "transfer-encoding", "connection", "upgrade", "te", "expect", "keep-alive",
        ]
        guard reserved.contains(name.lowercased()) || name.lowercased().hasPrefix("x-attest-") else { return name }
        report("the gateway itself manages `\(name)`", fix: "choose another header")
        return nil
    }

    var listenAddress: HostPort? {
        parse("an IP address and a port, such as 127.0.0.1:8080 or \"[::]:8080\"") { text in
            HostPort(text).flatMap { $0.host == "localhost" || IPAddress($0.host) != nil ? $0 : nil }
        }
    }

    var url: HTTPURL? { parse("a URL that starts with http:// or https://", isSecret: true) { HTTPURL($0) } }

    var file: FileReference? {
        parse("a file's path") { text in
            guard !text.isEmpty else { return nil }
            excuseIfAbsent(resolved(text))
            return FileReference(
                path: resolved(text), position: node.position, looksLikeSecret: holdsFileText || text.looksLikeSecret)
        }
    }
    var files: [FileReference] { items().compactMap(\.file) }

    /// A path starts from the file that it is written in.
    func resolved(_ path: String) -> String { File.path(path, from: node.position.file) }

    /// A SHA-256 value.
    var digest: Bytes? {
        parse("32 bytes as hex, hex with colons, or base64") { written in
            // keytool, Gradle and Docker put the algorithm's name in front.
            let labelled = written.cut(at: ":").flatMap {
                ["sha256", "sha-256"].contains($0.before.lowercased()) ? $0.after : nil
            }
            let text = labelled ?? written
            return [Bytes(hex: text.filter { $0 != ":" && $0 != " " }), text.wrappedBase64Decoded].compactMap { $0 }
                .first { $0.count == 32 }
        }
    }

    /// The digest of a secret, which must not be one that examples show or that an unset variable gives.
    var secretDigest: Bytes? {
        let known = ["", "password", "foo", "test", "changeme", "123456"].flatMap { [$0, $0 + "\n"] }
        guard let digest else { return nil }
        guard known.contains(where: { $0.sha256 == digest }) else { return digest }
        report(
            "this is the digest of a secret that anyone can guess",
            fix: "make a new one with `attestgate account`, `api-key` or `debug-credential`")
        return nil
    }

    /// A bare date means the start of that day, in UTC.
    var date: Timestamp? {
        parse("a date such as 2027-06-01") { Timestamp(timeOrDate: $0) }
    }

    /// A path prefix, without its final slash.
    var pathPrefix: Bytes? {
        parse("a path such as /api") { text in
            guard text.hasPrefix("/"), !text.contains("*"), (try? PathPattern(text)) != nil else { return nil }
            return Bytes(text.hasSuffix("/") ? text.slice.dropLast() : text.slice)
        }
    }
}

extension String {
    /// From `0%` to `100%`.
    package var percentage: Double? {
        hasSuffix("%") ? Double(dropLast().trimmed).flatMap { (0...100).contains($0) ? $0 : nil } : nil
    }

    package var isPlainName: Bool {
        !isEmpty && utf8.allSatisfy { $0.isLetter || $0.isDigit || "._-".utf8.contains($0) }
    }
}
