import GraphQL
import HTTP
import Policy
import Primitives

/// The value in a request that a rate limit goes by.
package struct CountedValue {
    private static let maximumSize: Int = 8 << 10
    /// Each of these costs a look-up of its name.
    private static let maximumNonASCII: Int = 256

    package let exact: String
    /// Without case or surrounding blanks.
    package let plain: String
    /// What is counted. Databases and frameworks also ignore accents, width and invisible characters, and each spelling
    /// that was counted apart would be another allowance for the same account.
    package let folded: String

    /// Nil if the request lacks it. Throws if servers could read it in two ways.
    package init?(_ wanted: RequestValue, in head: RequestHead, body: Bytes) throws(Failure) {
        func refusal(_ why: String) -> Failure {
            Failure(.requestMalformed, "ambiguous_value", "expected one plain \(wanted) for its rate limit, but \(why)")
        }
        let text: String?
        if wanted.place == .header {
            let values = HeaderName(wanted.name).values(in: head)
            let isDropped = head.headers.connectionNames(wanted.name)
            guard values.count <= 1, !isDropped else { throw refusal("it is given twice, or Connection names it") }
            text = values.first?.text
            guard text?.slice == values.first else { throw refusal("it is not UTF-8") }
        } else {
            do { text = try NamedValue(wanted.name, isInBody: wanted.place == .body).value(of: head, body: body) } catch
            {
                throw refusal(error.reason)
            }
        }
        guard let text else { return nil }
        guard text.utf8.count <= Self.maximumSize,
            text.unicodeScalars.count(where: { !$0.isASCII }) <= Self.maximumNonASCII
        else { throw refusal("it is too long") }
        exact = text
        plain = text.trimmed.lowercased()
        folded = text.uppercased().lowercased().unicodeScalars.map(\.skeleton).joined().trimmed
        // Some servers end a text at a NUL or a line break, and some drop such characters.
        guard !folded.unicodeScalars.contains(where: { $0.properties.generalCategory == .control }) else {
            throw refusal("it holds a control character")
        }
        if folded.isEmpty { return nil }
    }

    /// Whether the body must be at hand to read it.
    static func needsBody(for wanted: RequestValue, of context: RequestContext) -> Bool {
        wanted.place == .body
            || wanted.place == .query && context.bringsBody && NamedValue.mayHaveFields(context.request.headers)
    }
}

extension Unicode.Scalar {
    /// What is left of a lower-case character when all is ignored that some server ignores. Swift has no Unicode
    /// normalization, but a character's name says what it is made of, as `LATIN SMALL LETTER E WITH ACUTE` does.
    fileprivate var skeleton: String {
        // Servers differ on whether a URL's `+` is a blank.
        guard !isASCII else { return self == "+" ? " " : String(self) }
        let traits = properties
        if traits.isDefaultIgnorableCodePoint || value == 0xfffd || (0x300...0x36f).contains(value) { return "" }
        if traits.isWhitespace { return " " }
        if (0xff01...0xff5e).contains(value) { return Unicode.Scalar(UInt8(value - 0xfee0)).skeleton }
        if traits.numericType == .decimal || traits.numericType == .digit, let digit = traits.numericValue {
            return String(Int(digit))
        }
        let words = (traits.name ?? "").lowercased().pieces(" ").prefix { $0 != "with" }
        guard let last = words.last, !last.isEmpty else { return String(self) }
        let isLatin = words.contains("latin") || words.contains("small") && traits.changesWhenNFKCCaseFolded
        let isCapital = words.contains("capital") && traits.changesWhenNFKCCaseFolded
        return (isLatin || isCapital) && last.count <= 3 ? last : "<" + words.joined(separator: " ") + ">"
    }
}
