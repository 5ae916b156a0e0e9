/// A place in a policy file, counted from 1.
package struct Position: Comparable, Hashable, Sendable, CustomStringConvertible {
    package let file: String
    package let line: Int
    package let column: Int

    package init(file: String, line: Int, column: Int) {
        self.file = file
        self.line = line
        self.column = column
    }

    /// For a failure that no line of the file caused.
    package static let nowhere: Position = Position(file: "policy", line: 1, column: 1)

    package static func < (left: Position, right: Position) -> Bool {
        (left.file, left.line, left.column) < (right.file, right.line, right.column)
    }

    /// For a message at `other`.
    func described(from other: Position) -> String { "line \(line)" + (file == other.file ? "" : " of \(file)") }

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
    /// The places of values that a pipeline lacks, of which nothing can be said.
    var ignored: Set<Position>

    package init(ignoring ignored: Set<Position> = []) { self.ignored = ignored }

    package var isEmpty: Bool { entries.isEmpty }

    /// `text` says what is wrong and, after a semicolon, the likely fix.
    package mutating func add(_ text: String, at position: Position) {
        guard !ignored.contains(position) else { return }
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
