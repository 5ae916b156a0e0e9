import COpenSSL

/// The text armour around DER.
package enum PEM {
    /// The content of every block with this label, in order.
    /// Not `PEM_read_bio`, which refuses a block that is indented, on one line, or has CR for its line ends.
    package static func blocks(_ label: String, in text: String) throws -> [Bytes] {
        try text.split(separator: "-----BEGIN \(label)-----", omittingEmptySubsequences: false).dropFirst().map {
            guard let content = String($0.prefix { $0 != "-" }).wrappedBase64Decoded else {
                throw Malformed("a PEM block is not base64")
            }
            return content
        }
    }

    package static func block(_ label: String, _ der: Bytes) -> String {
        let sink = BIO_new(BIO_s_mem())
        defer { BIO_free(sink) }
        PEM_write_bio(sink, label, "", der, der.count)
        var text = Bytes(zeros: BIO_ctrl_pending(sink))
        let count = BIO_read(sink, &text, Int32(text.count))
        return text.prefix(max(0, Int(count))).text
    }
}
