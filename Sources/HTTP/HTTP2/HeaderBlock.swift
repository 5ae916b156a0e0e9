import Primitives

/// The fields of one HEADERS frame and its continuations.
struct HeaderBlock {
    /// The pseudo-headers, as bits.
    private struct Pseudo: OptionSet {
        let rawValue: UInt8

        static var method: Pseudo { Pseudo(rawValue: 1) }
        static var scheme: Pseudo { Pseudo(rawValue: 2) }
        static var path: Pseudo { Pseudo(rawValue: 4) }
        static var authority: Pseudo { Pseudo(rawValue: 8) }
        static var status: Pseudo { Pseudo(rawValue: 16) }
    }

    private(set) var headers: Headers = Headers()
    /// Empty unless it is a token of a sensible length.
    private(set) var method: String = ""
    private(set) var path: Bytes = []
    private(set) var status: Int?
    private(set) var isTooLarge: Bool = false
    private(set) var size: Int = 0
    /// The room that is made for it at first.
    var expectedSize: Int = 512
    /// The first breach of RFC 9113, 8.2 and 8.3.
    private var breach: StaticString?
    private var seen: Pseudo = []
    private var hasRegularField: Bool = false

    /// As much of a request as it holds. With no method it has no target either, so that the log names neither.
    var request: RequestHead {
        method.isEmpty
            ? RequestHead(method: "GET", target: .nothing, headers: headers)
            : RequestHead(method: method, target: path[...], headers: headers)
    }

    /// What is wrong with it as the head of a request.
    var requestFault: HTTPFault? {
        if let fault { return fault }
        guard seen.subtracting(.authority) == [.method, .scheme, .path] else {
            return .malformed("a request needs :method, :scheme and :path, and no :status")
        }
        guard !method.isEmpty else { return .malformed("the method is not a token") }
        guard path.first?.is("/") == true else { return .malformed("the target is not a path and query") }
        for field in headers.fields where field.kind.isForOneHop && field.kind != .contentLength {
            guard Self.mayCrossHTTP2(field, of: headers) else {
                return .malformed("HTTP/2 allows no \(headers.lines[field.name].text) header like this")
            }
        }
        return nil
    }

    /// What is wrong with it as trailers.
    var trailerFault: HTTPFault? { fault ?? (seen.isEmpty ? nil : .malformed("trailers hold a pseudo-header")) }

    private var fault: HTTPFault? { isTooLarge ? .headTooLarge : breach.map { .malformed($0.description) } }

    private static func mayCrossHTTP2(_ field: Headers.Field, of headers: Headers) -> Bool {
        let name = headers.lines[field.name]
        guard field.kind != .te else { return headers.lines[field.value].equalsIgnoringCase("trailers") }
        return name.equalsIgnoringCase("proxy-authorization") || name.equalsIgnoringCase("http2-settings")
    }

    mutating func add(name: Span<UInt8>, value: Span<UInt8>, limit: Int) {
        if size == 0 { headers.reserve(bytes: expectedSize, fields: 16) }
        size += name.count + value.count + 4
        isTooLarge = isTooLarge || size > limit || headers.fields.count >= Headers.maximumCount
        guard !isTooLarge else { return }
        let value = value.extracting(value.withoutBlanks(value.indices))
        guard value.isFieldValue else { return note("a header value holds a control character") }
        guard name.isEmpty || !name[0].is(":") else { return addPseudo(name: name, value: value) }
        hasRegularField = true
        guard name.isLowerCaseToken else { return note("a header's name is not a token in lower case") }
        // `:authority` becomes `Host`, and a `Host` beside it must agree.
        if seen.contains(.authority), name.equalsIgnoringCase("host") {
            if headers.first(.host) != Bytes(copying: value)[...] { note("Host differs from :authority") }
        } else {
            headers.addLine(name, value)
        }
    }

    private mutating func addPseudo(name: Span<UInt8>, value: Span<UInt8>) {
        let field: Pseudo
        if name.equalsIgnoringCase(":method") {
            field = .method
            if value.count <= RequestHead.maximumMethod, value.isToken { method = value.text }
        } else if name.equalsIgnoringCase(":path") {
            field = .path
            path = Bytes(copying: value)
        } else if name.equalsIgnoringCase(":authority") {
            field = .authority
            headers.add("host", value)
        } else if name.equalsIgnoringCase(":scheme") {
            field = .scheme
            if !value.isToken { note("the scheme is not a token") }
        } else if name.equalsIgnoringCase(":status") {
            field = .status
            status = value.decimal
        } else {
            return note("a pseudo-header is unknown")
        }
        if hasRegularField || seen.contains(field) { note("a pseudo-header is repeated or comes late") }
        if !name.extracting(1..<name.count).isLowerCaseToken { note("a header's name is not a token in lower case") }
        seen.formUnion(field)
    }

    private mutating func note(_ text: StaticString) { breach = breach ?? text }
}
