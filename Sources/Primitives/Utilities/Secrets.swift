extension StringProtocol {
    /// Whether this may be a secret that was put where a path or a name belongs: PEM, JSON, a URL with a password or PIN,
    /// several lines, or text that ends in long base64 or hex. It may have been joined to a directory.
    package var looksLikeSecret: Bool {
        let bytes = String(self).slice.trimmed
        let text = bytes.text
        if bytes.contains(10) || bytes.contains(13) { return true }
        if text.contains("-BEGIN ") || text.contains("-END ") || text.lowercased().contains("pin-value") { return true }
        if text.contains("{") && text.contains("\"") || text.contains("://") && text.contains("@") { return true }
        // Only the end counts: directories are often named by a hash, and a file's extension ends the run.
        let end = Bytes(bytes.reversed().drop { $0.is("\"") || $0.is("'") }.prefix(while: \.isBase64).prefix(64))
        guard end.count >= 32 else { return false }
        if end.prefix(32).allSatisfy({ $0.hexValue != nil }) { return true }
        // A name such as SESSION_KEY, which secret stores give their files.
        let name = end.prefix { !$0.is("/") }.text
        if name.contains("_"), name == name.uppercased() { return false }
        // Base64 shares its slash with paths, but has far more capitals and digits.
        let capitals = end.count { $0 != $0.lowercased }
        let hasDigitOrSign = end.contains { $0.isDigit || $0.is("+") || $0.is("=") }
        return capitals >= (hasDigitOrSign ? 5 : 12) && end.count(where: \.isLetter) > capitals
    }

    /// The text for a message, unless it may be a secret.
    package var redacted: String { looksLikeSecret ? "(a value that looks like a key)" : String(self) }
}

extension UInt8 {
    fileprivate var isBase64: Bool { isLetter || isDigit || "+/-_=".utf8.contains(self) }
}
