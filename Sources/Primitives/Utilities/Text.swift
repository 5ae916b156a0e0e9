extension StringProtocol {
    package var trimmed: String {
        let rest = drop(while: \.isWhitespace)
        return rest.lastIndex { !$0.isWhitespace }.map { String(rest[...$0]) } ?? ""
    }

    /// The text before and after the first `separator`.
    package func cut(at separator: Character) -> (before: String, after: String)? {
        firstIndex(of: separator).map { (String(self[..<$0]), String(self[index(after: $0)...])) }
    }

    package func pieces(_ separator: Character) -> [String] {
        split(separator: separator, omittingEmptySubsequences: false).map { String($0) }
    }

    /// At most `limit` bytes, for text of a peer's choosing that is kept or logged.
    package func clipped(to limit: Int = 200) -> String {
        utf8.count <= limit ? String(self) : String(decoding: utf8.prefix(limit), as: UTF8.self) + "…"
    }

    /// With control characters replaced, so that a peer's text cannot drive a terminal.
    package var printable: String {
        String(String.UnicodeScalarView(unicodeScalars.map { $0.properties.generalCategory == .control ? "�" : $0 }))
    }

    /// One line of printable ASCII.
    package var isHeaderValue: Bool { !isEmpty && utf8.allSatisfy { $0 >= 0x20 && $0 < 0x7f } }

    package func padded(to width: Int) -> String {
        String(self) + String(repeating: " ", count: Swift.max(0, width - count))
    }

    /// The candidate that this text is most likely a mistyping of.
    package func nearest(in candidates: [String]) -> String? {
        let typed = Array(lowercased().utf8.prefix(64))
        let scored = candidates.map { (name: $0, distance: editDistance(typed, Array($0.lowercased().utf8))) }
        return scored.min { $0.distance < $1.distance }
            .flatMap { $0.distance <= Swift.max(2, typed.count / 3) ? $0.name : nil }
    }
}

private func editDistance(_ left: Bytes, _ right: Bytes) -> Int {
    var row = Array(0...right.count)
    for (i, a) in left.enumerated() {
        var next = [i + 1]
        for (j, b) in right.enumerated() { next.append(min(row[j] + (a == b ? 0 : 1), row[j + 1] + 1, next[j] + 1)) }
        row = next
    }
    return row[right.count]
}

extension ByteSource {
    /// With `%XX` for every byte but letters, digits and `-._~`.
    package var percentEncoded: String {
        slice.map { $0.isLetter || $0.isDigit || "-._~".utf8.contains($0) ? [$0].text : "%" + [$0].hex.uppercased() }
            .joined()
    }

    /// With every `%XX` replaced by its byte; a stray `%` stays.
    package var percentDecoded: Bytes {
        var rest = slice
        var out = Bytes()
        while let byte = rest.popFirst() {
            if byte.is("%"), let high = rest.first?.hexValue, let low = rest.dropFirst().first?.hexValue {
                out.append(high << 4 | low)
                rest = rest.dropFirst(2)
            } else {
                out.append(byte)
            }
        }
        return out
    }
}
