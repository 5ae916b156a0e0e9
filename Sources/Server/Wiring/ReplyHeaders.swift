import Primitives

/// The headers of a vendor's reply, from the lines that libcurl hands over.
package struct ReplyHeaders {
    private static let maximumSize: Int = 256 << 10

    private var values: [String: String] = [:]
    private var size: Int = 0

    package init() {}

    /// The first value under a name, which is in lower case.
    package subscript(name: String) -> String? { values[name] }

    /// False once the lines are too long together.
    package mutating func add(_ line: Bytes) -> Bool {
        size += line.count
        guard size <= Self.maximumSize else { return false }
        let text = line.prefix { $0 != 13 && $0 != 10 }.text
        if text.hasPrefix("HTTP/") {
            // What came before was a proxy's answer to CONNECT, or an interim reply.
            values = [:]
        } else if let (name, value) = text.cut(at: ":"), values[name.lowercased()] == nil {
            values[name.lowercased()] = value.trimmed
        }
        return true
    }
}
