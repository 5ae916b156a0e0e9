import Primitives

/// Writes a line to standard output. Control characters are replaced, since a line may hold a client's text.
func say(_ text: String = "") { write(text, to: .standardOutput) }

func complain(_ text: String) { write(text, to: .standardError) }

private func write(_ text: String, to file: File) {
    try? file.write(text.pieces("\n").map(\.printable).joined(separator: "\n") + "\n")
}

/// Rows as aligned columns.
func table(_ rows: [[String]], indent: String = "") -> String {
    let rows = rows.map { $0.map(\.printable) }
    let widths = (0..<(rows.map(\.count).max() ?? 0)).map { column in
        rows.map { $0.dropFirst(column).first?.count ?? 0 }.max() ?? 0
    }
    return rows.map { indent + zip($0, widths).map { $0.padded(to: $1) }.joined(separator: "  ").trimmed }.joined(
        separator: "\n")
}

extension JSON {
    /// A value as a person reads it.
    var plain: String {
        string ?? array.map { $0.map(\.plain).joined(separator: ", ") } ?? (self == .null ? "" : serialized)
    }

    /// An object without its lists and objects.
    var scalars: JSON { .object((members ?? []).filter { $0.value.array == nil && $0.value.members == nil }) }

    /// An object's members as rows for `table`.
    var rows: [[String]] { (members ?? []).map { [$0.name, $0.value.plain] } }
}

/// One line on standard error that is rewritten as work goes on. Away from a terminal, a new line every few seconds.
struct Progress {
    private var shownAt: Int = monotonicMicroseconds()
    private let isTerminal: Bool = File.standardError.isTerminal

    mutating func show(_ text: @autoclosure () -> String) {
        guard monotonicMicroseconds() - shownAt >= (isTerminal ? 200_000 : 2_000_000) else { return }
        shownAt = monotonicMicroseconds()
        try? File.standardError.write(isTerminal ? "\r\u{1b}[K" + text() : text() + "\n")
    }

    func clear() { if isTerminal { try? File.standardError.write("\r\u{1b}[K") } }
}

/// Such as "1 install" or "2 installs".
func counted(_ count: Int, _ noun: String) -> String { "\(count) \(noun)\(count == 1 ? "" : "s")" }
