import HTTP
import Primitives

/// Finds the one value that a request gives for a name, such as `user.email`, where every server would find the same.
///
/// Many servers merge the query with the body, and match names loosely. So nothing else in either may pass for the name.
package struct NamedValue {
    /// Why servers could read the request in two ways. It holds none of the client's text.
    package struct Ambiguous: Error {
        package let reason: String
    }

    private static let maximumFields: Int = 1000
    private static let repeated: Unreadable = Unreadable("it is given twice, or in both the query and the body")
    private static let lookalike: Unreadable = Unreadable("some servers take another name for it")
    private static let wrongType: Unreadable = Unreadable("it is neither a text nor a whole number")

    private let path: [String]
    private let isInBody: Bool

    package init(_ name: String, isInBody: Bool) {
        path = name.pieces(".")
        self.isInBody = isInBody
    }

    /// Whether servers read fields from a body with these headers.
    package static func mayHaveFields(_ headers: Headers) -> Bool { MethodScanner(for: headers) != nil }

    /// Nil if the request lacks it.
    package func value(of head: RequestHead, body: Bytes) throws(Ambiguous) -> String? {
        do throws(Unreadable) {
            let inQuery = try values(inForm: head.queryString)
            let inBody = try values(inBody: body, under: head.headers)
            guard inQuery.count + inBody.count <= 1 else { throw Self.repeated }
            guard (isInBody ? inQuery : inBody).isEmpty else {
                throw Unreadable("it stands in the query in place of the body, or the other way round")
            }
            return (inQuery + inBody).first
        } catch { throw Ambiguous(reason: error.reason) }
    }

    private func values(inBody body: Bytes, under headers: Headers) throws(Unreadable) -> [String] {
        guard !body.isEmpty else { return [] }
        guard !headers.hasContentEncoding else { throw Unreadable("the body has a content encoding") }
        let types = headers.values(spelledLike: "content-type")
        guard types.count <= 1, !headers.connectionNames("content-type")
        else { throw Unreadable("the body has more than one Content-Type, or Connection names it") }
        let type = try HeaderValue(types.first ?? .nothing, allowing: ["charset", "boundary", "version"])
        let found = try values(inBody: body, of: type)
        let isLatin = ["iso-8859-1", "us-ascii"].contains(type.parameters["charset"]?.lowercased() ?? "")
        if !isLatin || !found.allSatisfy({ $0.allSatisfy(\.isASCII) }) { try type.requireUTF8() }
        return found
    }

    private func values(inBody body: Bytes, of type: HeaderValue) throws(Unreadable) -> [String] {
        switch (type.kind, type.parameters["boundary"]) {
        case ("multipart/form-data", let boundary?):
            var found: [String] = []
            for part in try Part.all(in: body, boundary: boundary) {
                guard !part.mayHaveOtherName else { throw Self.lookalike }
                if try isName(part.name, inForm: true, of: path[...]) { found.append(try part.text()) }
            }
            return found
        case (let kind, nil)
        where kind.slice.split(separator: UInt8(ascii: "/")).map(\.isToken) == [true, true]
            && kind.hasPrefix("application/") && (kind.hasSuffix("/json") || kind.hasSuffix("+json")):
            return try values(inJSON: body)
        case ("application/x-www-form-urlencoded", nil), ("text/plain", nil), ("", nil):
            // Some servers read JSON whatever the type says, and some of those skip comments or guess at UTF-16.
            let startsAsForm = body[0].isLetter || body[0].isDigit || "_%".utf8.contains(body[0])
            guard !startsAsForm || body.contains(0) else { return try values(inForm: body.slice) }
            let asForm = FormField.all(in: body.slice, separators: "&;", limit: Self.maximumFields)
            guard asForm.count <= Self.maximumFields else { throw Unreadable("the body has too many fields") }
            for field in asForm where field.encodedValue != nil {
                guard try !isName(field.name, inForm: true, of: path[...]) else { throw Self.repeated }
            }
            return try values(inJSON: body)
        default:
            throw Unreadable("the body is neither JSON nor a form")
        }
    }

    private func values(inJSON body: Bytes) throws(Unreadable) -> [String] {
        let json = try JSON(request: body)
        // Only an object is merged with the query.
        guard isInBody || json.members != nil else { return [] }
        return try values(in: json, at: path[...])
    }

    private func values(inForm form: ByteSlice) throws(Unreadable) -> [String] {
        guard form.count(where: { $0.is("&") || $0.is(";") }) < Self.maximumFields else {
            throw Unreadable("the request has too many fields")
        }
        var found: [String] = []
        for field in FormField.all(in: form) {
            // Some servers also end a field at a semicolon, and some read `%u0061` as a letter.
            let pieces = FormField.all(in: field.text, separators: ";")
            for piece in pieces {
                guard !piece.name.lowercased().contains("%u") else { throw Self.lookalike }
                guard try isName(piece.name, inForm: true, of: path[...]) else { continue }
                guard piece.text.count == field.text.count else { throw Unreadable("servers differ on a semicolon") }
                found.append(try field.strictValue())
            }
        }
        return found
    }

    private func values(in json: JSON, at path: ArraySlice<String>) throws(Unreadable) -> [String] {
        guard json != .null else { return [] }
        guard !path.isEmpty else {
            if let text = json.string { return [text] }
            // JavaScript takes larger numbers that differ for the same.
            guard let number = json.int, number.magnitude < 1 << 53 else { throw Self.wrongType }
            return [String(number)]
        }
        guard let members = json.members else { throw Unreadable("what should hold it is not a JSON object") }
        guard members.count <= Self.maximumFields else { throw Unreadable("the body has too many fields") }
        var found: [JSON] = []
        for member in members where try isName(member.name, inForm: false, of: path) { found.append(member.value) }
        guard found.count <= 1 else { throw Self.repeated }
        guard let only = found.first else { return [] }
        return try values(in: only, at: path.dropFirst())
    }

    /// Whether a form's name spells the path, or a JSON member's name its first step. Throws for a name that only some
    /// servers take for the path, for a part of it or for something under it, such as `user_name` or `username[]`.
    private func isName(_ name: String, inForm: Bool, of path: ArraySlice<String>) throws(Unreadable) -> Bool {
        let first = path.first ?? ""
        let spellings =
            inForm ? [path.joined(separator: "."), first + path.dropFirst().map { "[\($0)]" }.joined()] : [first]
        if spellings.contains(where: { $0.utf8.map(\.lowercased) == name.utf8.map(\.lowercased) }) { return true }
        let wanted = path.map { Self.folded($0.utf8) }
        let steps = name.utf8.prefix { $0 != 0 }.split { "[].".utf8.contains($0) }.prefix(32).map(Self.folded)
        let holdsIt = steps.indices.contains { steps[...$0].joined() == wanted.joined() }
        let isAboveIt = wanted.indices.contains { wanted[...$0].joined() == steps.joined() }
        guard !holdsIt, !isAboveIt, !name.hasPrefix("__proto__") else { throw Self.lookalike }
        return false
    }

    /// Only the letters and digits, without case. `ſ` and `ı` are `s` and `i` to some servers.
    private static func folded(_ name: some Collection<UInt8>) -> String {
        guard name.contains(where: { $0 >= 0x80 }) else {
            return name.filter { $0.isLetter || $0.isDigit }.map(\.lowercased).text
        }
        let scalars = Bytes(name).text.uppercased().lowercased().unicodeScalars
        return String(
            String.UnicodeScalarView(scalars.filter { $0.properties.isAlphabetic || $0.properties.numericType != nil }))
    }
}
