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

    /// The first place where the armour is damaged, for a file that could not be read. It quotes none of the file.
    package static func mistake(in bytes: Bytes) -> FileMistake? {
        var rest = bytes[...]
        while let start = rest.position(of: "-----BEGIN ".bytes) {
            let labelEnd = bytes[(start + 5)...].firstIndex { $0.is("-") || $0 < 0x20 } ?? bytes.count
            guard bytes[labelEnd...].starts(withText: "-----") else {
                return FileMistake("this PEM line does not end in five dashes; copy it again", at: start, in: bytes)
            }
            let content = bytes[(labelEnd + 5)...].prefix {
                $0.isLetter || $0.isDigit || "+/= \t\r\n".utf8.contains($0)
            }
            rest = bytes[content.endIndex...]
            // An encrypted key has headers, and its reader says so.
            if rest.starts(withText: "-Type:") { continue }
            if rest.isEmpty || rest.starts(withText: "-----BEGIN ") {
                return FileMistake("this PEM block has no END line; copy the whole of it", at: start, in: bytes)
            }
            guard rest.starts(withText: "-----END ") else {
                let fix = rest.starts(withText: "\\n") ? "write line breaks in place of \\n" : "copy the block again"
                return FileMistake("this does not belong in a PEM block; \(fix)", at: rest.startIndex, in: bytes)
            }
            guard content.wrappedBase64Decoded != nil else {
                return FileMistake("this PEM block has lost or gained characters; copy it again", at: start, in: bytes)
            }
        }
        return nil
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
