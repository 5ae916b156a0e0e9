import Primitives

// Each reads the first line of a head, which ends with an empty line, so no scan can pass its end.

struct RequestLine {
    let method: String
    let target: Range<Int>
    let isHTTP10: Bool
    /// Where the line's CR stands.
    let end: Int

    init?(_ head: Span<UInt8>) {
        // Some clients send a spare CRLF after a body.
        let start = head[0] == 13 ? 2 : 0
        let space = head.endOfToken(from: start)
        end = head.firstControl(from: space)
        guard (1...RequestHead.maximumMethod).contains(space - start), end > space + 10, head[space].is(" "),
            head[end] == 13, head[end - 9].is(" "), let isOld = head.isHTTP10(at: end - 8)
        else { return nil }
        method = head.extracting(start..<space).text
        target = space + 1..<end - 9
        isHTTP10 = isOld
    }
}

struct StatusLine {
    let status: Int
    /// It ends where the line's CR stands.
    let reason: Range<Int>
    let isHTTP10: Bool
    /// The usual status with its usual reason, which need not be kept.
    let isPlainOK: Bool

    init?(_ head: Span<UInt8>) {
        let end = head.endOfFieldValue(from: 0)
        guard end >= 12, head[end] == 13, let isOld = head.isHTTP10(at: 0), head[8].is(" "),
            let number = head.extracting(9..<12).decimal, number >= 100, end == 12 || head[12].is(" ")
        else { return nil }
        status = number
        reason = min(13, end)..<end
        isHTTP10 = isOld
        isPlainOK = end == 15 && head.extracting(9..<end).starts(withText: "200 OK")
    }
}

extension Span where Element == UInt8 {
    /// Nil unless `HTTP/1.0` or `HTTP/1.1` stands there.
    fileprivate func isHTTP10(at start: Int) -> Bool? {
        let version = extracting(start..<start + 8)
        return version.starts(withText: "HTTP/1.1") ? false : version.starts(withText: "HTTP/1.0") ? true : nil
    }
}
