import Primitives

/// Checks a document against GraphQL's grammar for requests, and keeps only the top level of each definition.
struct DocumentParser {
    /// A field or a fragment at the top level of a definition. Inline fragments are flattened away.
    enum Selection: Hashable {
        case field(name: String, responseKey: String)
        case spread(String)
    }

    private(set) var operations: [(type: String, selections: [Selection])] = []
    private(set) var fragments: [String: [Selection]] = [:]
    private(set) var budget: Budget
    private var lexer: Lexer
    private var token: Lexer.Token = .end
    private var depth: Int = 0
    /// Those of the definition that is being read.
    private var selections: [Selection] = []

    init(parsing text: ByteSlice, budget: Budget) throws(Unreadable) {
        self.budget = budget
        lexer = Lexer(text)
        try advance()
        repeat { try definition() } while token != .end
    }

    private mutating func advance() throws(Unreadable) {
        try budget.spend()
        token = try lexer.next()
    }

    private mutating func accept(_ wanted: Lexer.Token) throws(Unreadable) -> Bool {
        guard token == wanted else { return false }
        try advance()
        return true
    }

    private mutating func accept(_ mark: Unicode.Scalar) throws(Unreadable) -> Bool { try accept(.punctuator(mark)) }

    private mutating func expect(_ mark: Unicode.Scalar) throws(Unreadable) {
        guard try accept(mark) else { throw .syntax }
    }

    @discardableResult private mutating func name() throws(Unreadable) -> Range<Int> {
        let place = lexer.place
        guard try accept(.name) else { throw .syntax }
        return place
    }

    private mutating func word() throws(Unreadable) -> String {
        let place = try name()
        return lexer.text(at: place)
    }

    private mutating func descend() throws(Unreadable) {
        depth += 1
        guard depth <= Limits.depth else { throw Unreadable("the document nests too deeply") }
    }

    private mutating func definition() throws(Unreadable) {
        selections = []
        _ = try accept(.string)
        let keyword = token == .punctuator("{") ? "query" : try word()
        switch keyword {
        case "query", "mutation", "subscription":
            if case .name = token { try advance() }
            try variableDefinitions()
            try directives()
            try selectionSet(isTopLevel: true)
            operations.append((keyword, selections))
        case "fragment":
            let fragment = try word()
            guard try word() == "on" else { throw .syntax }
            try name()
            try directives()
            try selectionSet(isTopLevel: true)
            guard fragments.updateValue(selections, forKey: fragment) == nil else {
                throw Unreadable("the document defines a fragment twice")
            }
        default:
            throw .syntax
        }
    }

    private mutating func selectionSet(isTopLevel: Bool) throws(Unreadable) {
        try expect("{")
        try descend()
        repeat {
            if try accept(.spread) { try fragment(isTopLevel: isTopLevel) } else { try field(isTopLevel: isTopLevel) }
        } while try !accept("}")
        depth -= 1
    }

    private mutating func field(isTopLevel: Bool) throws(Unreadable) {
        let key = try name()
        let field = try accept(":") ? try name() : key
        if isTopLevel { selections.append(.field(name: lexer.text(at: field), responseKey: lexer.text(at: key))) }
        try arguments()
        try directives()
        if token == .punctuator("{") { try selectionSet(isTopLevel: false) }
    }

    private mutating func fragment(isTopLevel: Bool) throws(Unreadable) {
        if case .name = token {
            let named = try word()
            guard named == "on" else {
                if isTopLevel { selections.append(.spread(named)) }
                return try directives()
            }
            try name()
        }
        try directives()
        try selectionSet(isTopLevel: isTopLevel)
    }

    private mutating func variableDefinitions() throws(Unreadable) {
        guard try accept("(") else { return }
        repeat {
            _ = try accept(.string)
            try expect("$")
            try name()
            try expect(":")
            try variableType()
            if try accept("=") { try value() }
            try directives()
        } while try !accept(")")
    }

    private mutating func variableType() throws(Unreadable) {
        if try accept("[") {
            try descend()
            try variableType()
            try expect("]")
            depth -= 1
        } else {
            try name()
        }
        _ = try accept("!")
    }

    private mutating func directives() throws(Unreadable) {
        while try accept("@") {
            try name()
            try arguments()
        }
    }

    private mutating func arguments() throws(Unreadable) {
        guard try accept("(") else { return }
        repeat { try namedValue() } while try !accept(")")
    }

    private mutating func namedValue() throws(Unreadable) {
        try name()
        try expect(":")
        try value()
    }

    private mutating func value() throws(Unreadable) {
        try descend()
        if try accept("[") {
            while try !accept("]") { try value() }
        } else if try accept("{") {
            while try !accept("}") { try namedValue() }
        } else if token == .number || token == .string {
            try advance()
        } else {
            _ = try accept("$")
            try name()
        }
        depth -= 1
    }
}
