/// The text armour around DER.
package enum PEM {
    /// The content of every block with this label, in order.
    package static func blocks(_ label: String, in text: String) throws -> [Bytes] {
        try text.split(separator: "-----BEGIN \(label)-----", omittingEmptySubsequences: false).dropFirst().map {
            guard let content = String($0.prefix { $0 != "-" }).wrappedBase64Decoded else {
                throw Malformed("a PEM block is not base64")
            }
            return content
        }
    }

    package static func block(_ label: String, _ der: Bytes) -> String {
        let text = der.base64.bytes
        let lines = stride(from: 0, to: text.count, by: 64).map { text[$0...].prefix(64).text + "\n" }
        return "-----BEGIN \(label)-----\n\(lines.joined())-----END \(label)-----\n"
    }
}
