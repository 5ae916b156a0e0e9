import HTTP
import Net
import Primitives
import Simulator

/// The parts of a request that a person types, as `call` and `simulate phone` read them.
extension Arguments {
    static let credentialVariable: String = "ATTESTGATE_DEBUG_CREDENTIAL"

    /// From the environment, since a command line is visible to every user of the machine, or else from a file.
    /// Either may hold all that `debug-credential` printed.
    static func debugCredential(orIn path: String? = nil) throws -> String? {
        var text = environmentVariable(credentialVariable)?.trimmed ?? ""
        if text.isEmpty, let path, File.exists(path) { text = try File.readText(path).trimmed }
        let words = text.split { $0.isWhitespace || $0 == "\"" || $0 == "'" }
        return text.isEmpty ? nil : words.first { $0.hasPrefix("agd_") }.map(String.init) ?? text
    }

    func authorities() throws -> TLSClient? { try self["cacert"].map { try TLSClient(authorityPath: $0) } }

    func method(_ option: String) throws -> String? {
        try parsed(option, "a method such as POST") { $0.slice.isToken ? $0.uppercased() : nil }
    }

    /// With each `--header`. As in curl, `Name:` takes one of `usual` out, `Name;` is empty, and `@FILE` holds lines.
    /// A body that is a JSON object or list is sent as JSON.
    func request(_ method: String, _ target: String, body: Bytes, usual: [(name: String, value: String)] = []) throws
        -> Request
    {
        var usual = usual
        if let json = try? JSON(parsing: body), json.members != nil || json.array != nil {
            usual = usual.filter { $0.name != "Content-Type" } + [("Content-Type", "application/json")]
        }
        let lines = try all("header").flatMap { line -> [String] in
            guard line.hasPrefix("@") else { return [line] }
            do {
                let text = try File.readText(line == "@-" ? "/dev/stdin" : String(line.dropFirst()))
                return text.split(whereSeparator: \.isNewline).map(\.trimmed).filter { !$0.isEmpty }
            } catch { throw UsageError("\(error)") }
        }
        var given: [(name: String, value: String)] = []
        for line in lines {
            let parts = line.cut(at: ":") ?? (line.hasSuffix(";") ? (String(line.dropLast()), "") : nil)
            guard let (name, value) = parts, name.slice.isToken, !value.utf8.contains(where: { $0 < 0x20 && $0 != 9 })
            else { throw UsageError("--header takes 'Name: value' on one line") }
            usual.removeAll { $0.name.lowercased() == name.lowercased() }
            if !value.trimmed.isEmpty || !line.contains(":") { given.append((name, value.trimmed)) }
        }
        return Request(method, target, headers: usual + given, body: body)
    }

    /// The text itself, or the bytes of `@FILE`, or of standard input for `@-`.
    static func contents(of text: String) throws -> Bytes {
        guard text.hasPrefix("@") else { return text.bytes }
        var all = Bytes()
        do {
            let file = text == "@-" ? .standardInput : try File(reading: String(text.dropFirst()))
            while all.count <= SigningClient.maximumHeldBody, case let next = try file.readSome(), !next.isEmpty {
                all += next
            }
        } catch { throw UsageError("\(error)") }
        guard all.count <= SigningClient.maximumHeldBody else {
            throw UsageError(
                "\(text.redacted) is over \(SigningClient.maximumHeldBody >> 20) MiB; use --listen and curl")
        }
        return all
    }
}

extension Command.Option {
    static let authority: Self = Self("cacert", "FILE", "Trust this private authority, in PEM")
}
