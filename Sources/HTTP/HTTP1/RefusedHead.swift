import Primitives

extension RequestHead {
    /// What can be read of an HTTP/1.1 head that was refused, so that the answer suits the request and the log names
    /// it. It is never served.
    init(refused input: ByteSlice, for fault: HTTPFault) {
        self = .absent
        // Some clients send a spare CRLF after a body. What follows the last LF is no whole line.
        let lines = input.dropFirst(input.first == 13 ? 2 : 0)
            .split(separator: 10, maxSplits: Headers.maximumCount + 1, omittingEmptySubsequences: false)
            .dropLast().map { $0.last == 13 ? $0.dropLast() : $0 }
        guard let first = lines.first, first.dropLast().suffix(8).elementsEqual(" HTTP/1.".utf8) else { return }
        let words = first.dropLast(9).split(separator: 32, maxSplits: 1)
        if words.count == 2, words[0].count <= Self.maximumMethod, words[0].isToken {
            method = words[0].text
            if words[1].isFieldValue { target = Bytes(words[1])[...] }
        }
        for line in lines.dropFirst().prefix(while: { !$0.isEmpty }) {
            guard let colon = line.firstIndex(where: { $0.is(":") }), line[..<colon].isToken, line.isFieldValue else {
                continue
            }
            headers.add(name: line[..<colon], value: line[(colon + 1)...].trimmed)
        }
        forgetForwarding(after: fault)
    }

    /// A head that was cut short may lack the line that a trusted proxy added, which leaves the client's own last.
    mutating func forgetForwarding(after fault: HTTPFault) {
        if fault == .headTooLarge || fault == .tooSlow { headers.remove("x-forwarded-for") }
    }
}
