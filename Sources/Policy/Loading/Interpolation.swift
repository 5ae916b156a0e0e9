import Primitives

/// `${NAME}` and `${file:PATH}` in a value.
extension Value {
    private static let fileMark: String = "file:"
    private static let maximumSecretSize: Int = 64 << 10
    /// Takes the place of an excused secret, so that the rest of the value is still read.
    private static let standIn: String = "a-secret-value-that-was-not-checked"

    /// Whether some of the text comes from a file, and so may appear in no message.
    var holdsFileText: Bool {
        if case .scalar(let raw) = node.content { raw.contains("${" + Self.fileMark) } else { false }
    }

    /// Whether this, or an item of it, has been read and lacked a secret.
    var isUnchecked: Bool { items(allowingNone: true).contains { context.unchecked[$0.node.position] != nil } }

    /// `$${` gives a plain `${`. A file's path may itself hold variables. What is filled in loses the blanks and line
    /// breaks around it, as a whole value does.
    func interpolated(_ raw: String, allowingFiles: Bool = true) -> String? {
        guard raw.utf8.contains(UInt8(ascii: "$")) else { return raw }
        var rest = raw[...]
        var out = ""
        while let open = rest.firstRange(of: "${") {
            let before = rest[..<open.lowerBound]
            rest = rest[open.upperBound...]
            if before.hasSuffix("$") {
                out += before + "{"
                continue
            }
            guard let close = Self.closingBrace(in: rest) else {
                report("a `${` is not closed", fix: "end it with }, or write $${ for a plain ${")
                return nil
            }
            let reference = String(rest[..<close])
            let found =
                allowingFiles && reference.hasPrefix(Self.fileMark)
                ? secretFile(reference.dropFirst(Self.fileMark.count).trimmed) : variable(reference)
            guard let found else { return nil }
            out += before + found
            rest = rest[close...].dropFirst()
        }
        return out + rest
    }

    private static func closingBrace(in text: Substring) -> String.Index? {
        var depth = 1
        return text.firstIndex { character in
            depth += character == "{" ? 1 : character == "}" ? -1 : 0
            return depth == 0
        }
    }

    private func variable(_ name: String) -> String? {
        if let found = context.inputs.environment(name)?.trimmed, !found.isEmpty { return found }
        return absent(
            "the environment variable \(name.redacted.clipped()) is not set", fix: "set it, or write the value here")
    }

    private func secretFile(_ written: String) -> String? {
        guard !written.isEmpty else {
            report("`${file:}` names no file", fix: "write ${file:PATH}")
            return nil
        }
        guard let path = interpolated(written, allowingFiles: false).map(resolved) else { return nil }
        if let known = context.secretFiles[path] { return known }
        let bytes: Bytes
        do { bytes = try context.inputs.read(path) } catch {
            return absent("\(error)", fix: "put the secret in that file, and let the gateway's user read it")
        }
        guard bytes.count <= Self.maximumSecretSize, !bytes.contains(0),
            let text = String(validating: bytes, as: UTF8.self)?.trimmed
        else {
            report("\(path.redacted) is not text of at most 64 KiB", fix: "name a file with the secret alone, in UTF-8")
            return nil
        }
        guard !text.isEmpty else { return absent("\(path.redacted) is empty", fix: "put the secret in it") }
        context.secretFiles[path] = text
        return text
    }

    private func absent(_ cause: String, fix: String) -> String? {
        context.noteAbsence(cause, fix: fix, at: node.position) ? Self.standIn : nil
    }

    /// In a pipeline, excuses a key or certificate that is absent. One that is there is checked as ever.
    func excuseIfAbsent(_ path: String) {
        guard context.excusesAbsence else { return }
        do { _ = try context.inputs.read(path) } catch {
            _ = context.noteAbsence(holdsFileText ? "cannot read the file" : "\(error)", fix: "", at: node.position)
        }
    }
}
