import Primitives

/// Finds `_method` fields in a body that arrives in pieces. It holds a few kilobytes at most, and its result does not
/// depend on how the body was split.
package struct MethodScanner {
    package private(set) var found: BodyMethods = BodyMethods()
    private var form: FormMethodScanner?
    private var json: JSONMethodScanner?
    private var multipart: MultipartMethodScanner?

    /// Nil for a type of body that frameworks do not read fields from. Servers match types loosely, so several
    /// readings may apply.
    package init?(for headers: Headers) {
        let types = headers.values(spelledLike: "content-type").map { $0.map(\.lowercased).text }
        // Rack reads a body with no type as a form, and a proxy drops the type if `Connection` names it.
        let mayLackType =
            headers["content-type"]?.isEmpty != false
            || headers.connectionNames("content-type")
        func has(_ word: String) -> Bool { types.contains { $0.contains(word) } }

        if has("/json") || has("+json") && !has("application/grpc") && !has("application/connect") {
            json = JSONMethodScanner()
        }
        if has("multipart/") {
            multipart = MultipartMethodScanner(types: headers.values(spelledLike: "content-type"))
            found.isUnknown = multipart == nil
        }
        if mayLackType || has("urlencoded") { form = FormMethodScanner() }
        guard form != nil || json != nil || has("multipart/") else { return nil }
        if headers.hasContentEncoding { found.isUnknown = true }
        // Express decodes JSON from UTF-7, and Django a form from any character set.
        let parameters: [String] = types.flatMap { $0.pieces(";") }
        let charsets: [String] = parameters.filter { $0.contains("charset") }
        let names = charsets.map { $0.drop { $0 != "=" }.filter { $0.isLetter || $0.isNumber } }
        if !names.allSatisfy(["utf8", "usascii", "iso88591"].contains) { found.isUnknown = true }
    }

    package mutating func add(_ bytes: ByteSlice) {
        guard !found.isUnknown else { return }
        form?.add(bytes, to: &found)
        json?.add(bytes, to: &found)
        multipart?.add(bytes, to: &found)
    }

    package mutating func finish() {
        guard !found.isUnknown else { return }
        form?.add("&".slice, to: &found)
        multipart?.finish(to: &found)
    }
}

private struct FormMethodScanner {
    private static let keptSize: Int = 256
    /// The start of the field being read.
    private var field: Bytes = []

    mutating func add(_ bytes: ByteSlice, to found: inout BodyMethods) {
        var rest = bytes
        while let end = rest.firstIndex(where: { $0.is("&") || $0.is(";") }) {
            keep(rest[..<end])
            finishField(to: &found)
            rest = rest[(end + 1)...]
        }
        keep(rest)
    }

    private mutating func keep(_ bytes: ByteSlice) { field += bytes.prefix(Self.keptSize - field.count) }

    private mutating func finishField(to found: inout BodyMethods) {
        defer { field.removeAll(keepingCapacity: true) }
        let parsed = FormField(field[...])
        let name = parsed.name.slice
        guard field.count == Self.keptSize else {
            // Rack drops a NUL at the end of a body.
            if MethodField.isName(name), let value = parsed.value { found.add(value.prefix { $0 != 0 }) }
            return
        }
        let mayFollow = parsed.encodedValue == nil && MethodField.withoutPadding(name).count < 12
        if mayFollow || MethodField.isName(name) { found.isUnknown = true }
    }
}

/// Reads only the members of the outermost object, and takes any text for JSON.
private struct JSONMethodScanner {
    /// Room for the name with every letter escaped.
    private static let keptSize: Int = 64
    private var depth: Int = 0
    private var isInString: Bool = false
    private var isEscaped: Bool = false
    private var text: Bytes = []
    private var isKeyDue: Bool = false
    private var isInMethod: Bool = false

    mutating func add(_ bytes: ByteSlice, to found: inout BodyMethods) {
        for byte in bytes {
            if isInString {
                isInString = isEscaped || !byte.is("\"")
                isEscaped = !isEscaped && byte.is("\\")
                guard isKeyDue || isInMethod else { continue }
                if !isInString { finishString(to: &found) } else if text.count < Self.keptSize { text.append(byte) }
            } else if byte.is("\"") {
                isInString = true
            } else if byte.is("{") || byte.is("[") {
                depth += 1
                isKeyDue = depth == 1
            } else if byte.is("}") || byte.is("]") {
                depth -= 1
            } else if byte.is(","), depth == 1 {
                (isKeyDue, isInMethod) = (true, false)
            }
        }
    }

    private mutating func finishString(to found: inout BodyMethods) {
        let decoded = text.contains { $0.is("\\") } ? (try? JSON(parsing: [0x22] + text + [0x22]))?.string?.bytes : nil
        if isKeyDue {
            isInMethod = (decoded ?? text).slice.equalsIgnoringCase("_method")
        } else {
            found.add(decoded ?? text)
        }
        isKeyDue = false
        text.removeAll(keepingCapacity: true)
    }
}

extension Headers {
    package var hasContentEncoding: Bool {
        values(spelledLike: "content-encoding").contains { !$0.equalsIgnoringCase("identity") }
    }

    /// A proxy drops what `Connection` names. `name` is in lower case.
    package func connectionNames(_ name: String) -> Bool {
        values("connection").contains { $0.text.lowercased().contains(name) }
    }

    /// Servers in the manner of CGI read `Content_Type` as `Content-Type`.
    package func values(spelledLike name: String) -> [ByteSlice] {
        let wanted = name.bytes
        return values { found in
            found.count == wanted.count
                && wanted.indices.allSatisfy { wanted[$0].is("-") || found[$0].lowercased == wanted[$0] }
        }
    }
}
