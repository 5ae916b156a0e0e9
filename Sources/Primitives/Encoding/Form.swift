/// One `name=value` of a URL's query or of a form, as it was sent.
package struct FormField {
    package let text: ByteSlice

    package init(_ text: ByteSlice) { self.text = text }

    package var name: String { Self.decoded(text.prefix { !$0.is("=") }).text }
    /// Still encoded. Nil when there is no `=`.
    package var encodedValue: ByteSlice? { text.indexOf(UInt8(ascii: "=")).map { text[($0 + 1)...] } }
    package var value: Bytes? { encodedValue.map(Self.decoded) }

    /// Splits a query or a form at any of `separators`. What follows the first `limit` fields is one last field.
    package static func all(in form: ByteSlice, separators: String = "&", limit: Int = .max) -> [FormField] {
        form.split(maxSplits: limit, whereSeparator: separators.utf8.contains).map(FormField.init)
    }

    private static func decoded(_ text: ByteSlice) -> Bytes { text.map { $0.is("+") ? 0x20 : $0 }.percentDecoded }
}
