import Primitives

/// The fields of one HEADERS frame and its continuations.
struct HeaderBlock {
    private(set) var headers: Headers = Headers()
    /// Empty unless it is a token of a sensible length.
    private(set) var method: String = ""
    private(set) var path: Bytes = []
    private(set) var status: Int?
    private(set) var isTooLarge: Bool = false
    /// `:authority` becomes `Host`, and a `Host` beside it must agree.
    private(set) var hasTwoHosts: Bool = false
    private var hasAuthority: Bool = false
    private var size: Int = 0

    mutating func add(name: Span<UInt8>, value: Span<UInt8>, limit: Int) {
        if size == 0 { headers.reserve(bytes: 512, fields: 16) }
        size += name.count + value.count + 4
        isTooLarge = size > limit || headers.fields.count >= Headers.maximumCount
        guard !isTooLarge, !name.isEmpty else { return }
        if hasAuthority, name.equalsIgnoringCase("host") {
            hasTwoHosts = hasTwoHosts || headers.first(.host) != Bytes(copying: value)[...]
        } else if !name[0].is(":") {
            headers.add(name: name, value: value.extracting(value.withoutBlanks(value.indices)))
        } else if name.equalsIgnoringCase(":method"), value.count <= RequestHead.maximumMethod, value.isToken {
            method = value.text
        } else if name.equalsIgnoringCase(":path") {
            path = Bytes(copying: value)
        } else if name.equalsIgnoringCase(":authority") {
            hasAuthority = true
            headers.add("host", value)
        } else if name.equalsIgnoringCase(":status") {
            status = value.decimal
        }
    }
}
