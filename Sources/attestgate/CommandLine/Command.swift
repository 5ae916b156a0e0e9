import Primitives

/// One command: its words, what it takes, and what it does. Help, the man page and completions are made from these.
struct Command: Sendable {
    struct Option: Sendable {
        let name: String
        let short: Character?
        /// Nil for a switch.
        let value: String?
        let help: String

        init(_ name: String, short: Character? = nil, _ value: String? = nil, _ help: String) {
            self.name = name
            self.short = short
            self.value = value
            self.help = help
        }

        var usage: String { (short.map { "-\($0), " } ?? "") + "--" + name + (value.map { " " + $0 } ?? "") }

        static let policy: Option = Option("policy", "FILE", "The policy file")
        static let json: Option = Option("json", nil, "Print JSON")
    }

    let name: String
    /// One in brackets may be left out, and one with dots repeated.
    var operands: [String] = []
    let summary: String
    var options: [Option] = []
    let run: @Sendable (Arguments) async throws -> Void

    var usage: String {
        (["attestgate", name] + operands + (options.isEmpty ? [] : ["[OPTIONS]"])).joined(separator: " ")
    }

    var help: String {
        let width = (options.map(\.usage.count).max() ?? 0) + 2
        let lines = options.map { "  " + $0.usage.padded(to: width) + $0.help }
        return (["Usage: \(usage)", "", summary + "."] + (lines.isEmpty ? [] : ["", "Options:"] + lines)).joined(
            separator: "\n")
    }
}

/// The command line is wrong. Exits with 2.
struct UsageError: Error, CustomStringConvertible {
    let description: String

    init(_ description: String) { self.description = description }
}

/// The command has said what went wrong.
struct Failed: Error {
    var status: Int32 = 1
}

/// What was given to a command.
struct Arguments: Sendable {
    private(set) var operands: [String] = []
    private var values: [String: [String]] = [:]

    init(_ words: ArraySlice<String>, for command: Command) throws {
        var rest = words
        while let word = rest.popFirst() {
            if word.count > 1, word.hasPrefix("-"), !word.hasPrefix("--"),
                command.options.contains(where: { $0.short != nil })
            {
                try read(letters: word.dropFirst(), then: &rest, for: command)
                continue
            }
            // An install's id may itself start with two dashes.
            guard word.hasPrefix("--"), word.utf8.count != 43 || word.base64Decoded == nil else {
                operands.append(word)
                continue
            }
            guard word != "--" else {
                operands += rest
                break
            }
            let (name, attached) =
                word.dropFirst(2).cut(at: "=").map { ($0, Optional($1)) } ?? (String(word.dropFirst(2)), nil)
            guard let option = command.options.first(where: { $0.name == name }) else {
                // PEM starts with dashes too.
                guard !name.looksLikeSecret else { throw UsageError("unexpected \(name.redacted)") }
                throw UsageError(
                    "unknown option --\(name)"
                        + (name.nearest(in: command.options.map(\.name)).map { "; did you mean --\($0)?" } ?? ""))
            }
            guard option.value != nil || attached == nil else { throw UsageError("--\(name) takes no value") }
            guard let value = option.value == nil ? "" : attached ?? rest.popFirst() else {
                throw UsageError("\(option.usage) lacks its value")
            }
            values[name, default: []].append(value)
        }
        let needed = command.operands.filter { !$0.hasPrefix("[") }
        guard operands.count >= needed.count else { throw UsageError("\(needed[operands.count]) is missing") }
        guard operands.count <= command.operands.count || command.operands.last?.contains("...") == true else {
            throw UsageError("unexpected \(operands[command.operands.count].redacted)")
        }
    }

    /// As in `-i`, `-X POST`, `-XPOST` and `-iXPOST`.
    private mutating func read(letters: Substring, then rest: inout ArraySlice<String>, for command: Command) throws {
        var letters = letters
        while let letter = letters.popFirst() {
            guard let option = command.options.first(where: { $0.short == letter }) else {
                throw UsageError("unknown option -\(letter)")
            }
            guard let value = option.value == nil ? "" : letters.isEmpty ? rest.popFirst() : String(letters) else {
                throw UsageError("\(option.usage) lacks its value")
            }
            values[option.name, default: []].append(value)
            if option.value != nil { return }
        }
    }

    subscript(name: String) -> String? { values[name]?.last }

    func all(_ name: String) -> [String] { values[name] ?? [] }
    func has(_ name: String) -> Bool { values[name] != nil }

    func required(_ name: String) throws -> String {
        guard let value = self[name] else { throw UsageError("--\(name) is required") }
        return value
    }

    /// Nil when the option is absent. `expected` completes "takes …".
    func parsed<Value>(_ name: String, _ expected: String, _ parse: (String) -> Value?) throws -> Value? {
        guard let text = self[name] else { return nil }
        guard let value = parse(text) else { throw UsageError("--\(name) takes \(expected), not \(text.redacted)") }
        return value
    }

    func number(_ name: String, in range: ClosedRange<Int>) throws -> Int? {
        try parsed(name, "a number from \(range.lowerBound) to \(range.upperBound)") {
            Int($0).flatMap { range.contains($0) ? $0 : nil }
        }
    }

    func choice<Choice: CaseIterable & RawRepresentable<String>>(_ name: String) throws -> Choice? {
        try parsed(name, "one of " + Choice.allCases.map(\.rawValue).joined(separator: ", "), Choice.init(rawValue:))
    }

    func time(_ name: String) throws -> Timestamp? {
        try parsed(name, "a date or an RFC 3339 time") {
            Timestamp(timeOrDate: $0)
        }
    }

    func endpoint(_ name: String) throws -> HostPort? { try parsed(name, "an address and a port") { HostPort($0) } }
    func url(_ name: String) throws -> HTTPURL? { try parsed(name, "an http or https URL") { HTTPURL($0) } }
}
