import Primitives

/// A `Content-Type` or `Content-Disposition` so plain that every server reads it alike.
struct HeaderValue {
    /// What comes before the parameters, in lower case.
    let kind: String
    /// By their names in lower case.
    private(set) var parameters: [String: String] = [:]

    init(_ text: ByteSlice, allowing allowed: Set<String>) throws(Unreadable) {
        let unusual = Unreadable("servers differ on a parameter of Content-Type or Content-Disposition")
        let pieces = text.split(separator: UInt8(ascii: ";"), omittingEmptySubsequences: false).map(\.trimmed)
        kind = pieces[0].map(\.lowercased).text
        for piece in pieces.dropFirst() where !piece.isEmpty {
            guard let equals = piece.indexOf(UInt8(ascii: "=")) else { throw unusual }
            let name = piece[..<equals].map(\.lowercased).text
            var value = piece[(equals + 1)...]
            if value.count >= 2, value.first?.is("\"") == true, value.last?.is("\"") == true {
                value = value.dropFirst().dropLast()
            }
            // A server that searches for a parameter would find one inside another's value.
            let holdsAnother = value.indices.contains {
                value[$0...].startsIgnoringCase(with: "name=") || value[$0...].startsIgnoringCase(with: "boundary=")
            }
            guard allowed.contains(name), !holdsAnother, !value.contains(where: { $0.is("\"") || $0.is("\\") }),
                parameters.updateValue(value.text, forKey: name) == nil
            else { throw unusual }
        }
    }

    func requireUTF8() throws(Unreadable) {
        guard ["utf-8", "utf8"].contains(parameters["charset"]?.lowercased() ?? "utf-8") else {
            throw Unreadable("the character set is not UTF-8")
        }
    }
}
