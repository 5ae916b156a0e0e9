import Primitives

/// A W3C `traceparent` header: the trace that a request belongs to, and the span that sent it. Ids are in hex.
package struct TraceParent: Equatable, Sendable {
    static let sampledFlag: UInt8 = 1
    /// Says that the trace's id is random.
    static let randomFlag: UInt8 = 2

    package let traceID: String
    package let spanID: String
    let flags: UInt8

    package var isSampled: Bool { flags & Self.sampledFlag != 0 }
    package var header: String { "00-\(traceID)-\(spanID)-\([flags].hex)" }

    /// A look at the flag alone, which allocates nothing.
    static func claimsSampled(_ header: ByteSlice) -> Bool {
        header.dropFirst(54).first?.hexValue.map { $0 & sampledFlag != 0 } == true
    }
}

extension TraceParent {
    /// A later version may have more fields after the known ones.
    package init?(_ header: ByteSlice) {
        let fields = header.prefix(56).split(omittingEmptySubsequences: false) { $0.is("-") }
        let hasMore = fields.count == 5
        guard fields.map(\.count) == [2, 32, 16, 2] + (hasMore ? [0] : []),
            fields.joined().allSatisfy({ $0.hexValue != nil && $0 == $0.lowercased }),
            fields[0].text != "ff", !hasMore || fields[0].text != "00",
            fields[1...2].allSatisfy({ id in id.contains { !$0.is("0") } }), let flags = fields[3].last?.hexValue
        else { return nil }
        self.init(traceID: fields[1].text, spanID: fields[2].text, flags: flags & (Self.sampledFlag | Self.randomFlag))
    }
}
