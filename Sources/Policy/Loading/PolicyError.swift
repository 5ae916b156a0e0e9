/// A place in a policy file, counted from 1.
package struct Position: Comparable, Hashable, Sendable, CustomStringConvertible {
    package let file: String
    package let line: Int
    package let column: Int

    /// For a failure that no line of the file caused.
    package static let nowhere: Position = Position(file: "policy", line: 1, column: 1)

    package static func < (left: Position, right: Position) -> Bool {
        (left.line, left.column) < (right.line, right.column)
    }

    package var description: String { "\(file):\(line):\(column)" }
}

/// What is wrong with a value, and the likely fix.
struct Problem: Error {
    let text: String

    init(_ what: String, fix: String) { text = "\(what); \(fix)" }
}

/// Everything that is wrong with a policy, one line each.
package struct PolicyError: Error, CustomStringConvertible {
    package static let maximumShown: Int = 50

    private var entries: [(position: Position, text: String)] = []

    package init() {}

    package var isEmpty: Bool { entries.isEmpty }

    /// `text` says what is wrong and, after a semicolon, the likely fix.
    package mutating func add(_ text: String, at position: Position) {
        // An anchor's mistake would otherwise be told once for each alias.
        guard entries.count <= Self.maximumShown, !entries.contains(where: { $0 == (position, text) }) else { return }
        entries.append((position, text))
    }

    package var description: String {
        let lines = entries.prefix(Self.maximumShown).sorted { $0.position < $1.position }.map {
            "\($0.position): \($0.text.printable)"
        }
        return (lines + (entries.count > Self.maximumShown ? ["and more"] : [])).joined(separator: "\n")
    }
}
