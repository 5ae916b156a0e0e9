import Primitives

/// A path in which `*` stands for one segment and `**` for any number.
package struct PathPattern: Sendable {
    enum Part: Hashable {
        case literal(ByteSlice)
        case one, any

        var isAny: Bool { if case .any = self { true } else { false } }
    }

    package let text: String
    /// The normalizations that make a difference to the pattern itself.
    let normalizations: PathNormalization
    /// Those that tell its readings apart. With % or ; in it, one may stand in for another, so all of them do.
    private let distinguishing: PathNormalization
    private let strict: [Part]
    private let lenient: [PathNormalization: [Part]]

    init(_ text: String) throws {
        let path = text.slice
        guard path.first?.is("/") == true else {
            throw Problem("a path must start with /", fix: "write /\(text.redacted)")
        }
        guard path.count <= 1024, path.allSatisfy({ $0 > 0x20 && $0 < 0x7f && !$0.is("?") && !$0.is("#") }) else {
            throw Problem(
                "a path cannot hold a query, a space or a character beyond ASCII",
                fix: "write it as it is sent, with %XX")
        }
        guard !PathNormalization.hasUnsafeSegments(path) else {
            throw Problem("no request with a dot segment, backslash or NUL is served", fix: "take it out")
        }
        for segment in text.pieces("/") {
            guard !segment.contains("*") || segment == "*" || segment == "**" else {
                throw Problem("`\(segment)` mixes * with other characters", fix: "use * or ** as a whole segment")
            }
            guard !segment.hasPrefix("{"), !segment.hasPrefix(":") else {
                throw Problem("`\(segment)` would match only itself", fix: "write * for any one segment")
            }
        }
        func parts(_ reading: PathNormalization) -> [Part] {
            reading.segments(of: path).map { $0.text == "*" ? .one : $0.text == "**" ? .any : .literal($0) }
        }
        let own = PathNormalization(affecting: path)
        self.text = text
        normalizations = own
        strict = parts([])
        distinguishing = own.isDisjoint(with: [.decodeSegments, .dropParameters]) ? own : .all
        lenient = own.isEmpty ? [:] : Dictionary(uniqueKeysWithValues: distinguishing.mixtures.map { ($0, parts($0)) })
    }

    /// Each different way in which the pattern itself can be read.
    var readings: Set<[Part]> { Set([strict] + lenient.values) }

    private func parts(_ reading: PathNormalization) -> [Part] {
        lenient.isEmpty ? strict : lenient[reading.intersection(distinguishing)] ?? strict
    }

    func matches(_ segments: [ByteSlice], as reading: PathNormalization) -> Bool {
        Self.matches(segments, parts(reading))
    }

    private static func matches(_ segments: [ByteSlice], _ parts: [Part]) -> Bool {
        glob(parts, count: segments.count) { part, index in
            guard case .literal(let literal) = part else { return !segments[index].isEmpty }
            return literal.withSpan { $0.equals(segments[index]) }
        }
    }

    /// Whether it ends in a segment that is written out, as `/robots.txt` does.
    var endsInLiteral: Bool { if case .literal = strict.last { true } else { false } }
    var endsOpen: Bool { strict.last == .any }

    /// Whether it matches the path, or one that the path lies under.
    func matchesStart(of segments: [ByteSlice], as reading: PathNormalization) -> Bool {
        Self.matches(segments, Self.opened(parts(reading)))
    }

    /// The same parts, followed by `**`.
    static func opened(_ parts: [Part]) -> [Part] { parts.dropLast(parts.last == .literal([]) ? 1 : 0) + [.any] }

    /// Whether this matches every path that `other` does, once both are read leniently.
    func covers(_ other: PathPattern) -> Bool {
        let theirs = other.parts(.all)
        return Self.glob(parts(.all), count: theirs.count) { part, index in
            part == .one ? theirs[index] != .any : part == theirs[index]
        }
    }

    /// Returns only to the latest `**`, so the work is at most the product of the two lengths.
    private static func glob(_ parts: [Part], count: Int, accepts: (Part, Int) -> Bool) -> Bool {
        var next = 0
        var index = 0
        var resume: (next: Int, index: Int)?
        while index < count {
            if next < parts.count, parts[next].isAny {
                next += 1
                if next == parts.count { return true }
                resume = (next, index)
            } else if next < parts.count, accepts(parts[next], index) {
                next = next + 1
                index = index + 1
            } else if let back = resume {
                next = back.next
                index = back.index + 1
                resume = (back.next, back.index + 1)
            } else {
                return false
            }
        }
        return (next..<parts.count).allSatisfy { parts[$0].isAny }
    }
}
