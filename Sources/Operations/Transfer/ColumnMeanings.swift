import Primitives

/// What an operator says that columns mean, whatever their names suggest.
package struct ColumnMeanings: Sendable {
    private static let choices: KeyValuePairs<String, ImportColumn> = [
        "revoked": .revoked, "active": .active, "status": .status, "environment": .environment,
        "development": .isDevelopment, "production": .isProduction, "ignore": .ignored,
    ]

    package static var words: [String] { choices.map(\.key) }

    private var byName: [String: ImportColumn] = [:]

    package init() {}

    /// Each is `NAME=MEANING`. Nil if one is not.
    package init?(_ options: [String]) {
        for option in options {
            guard let mark = option.lastIndex(of: "="),
                let choice = Self.choices.first(where: { $0.key == option[mark...].dropFirst().lowercased() })
            else { return nil }
            byName[Self.plain(String(option[..<mark]))] = choice.value
        }
    }

    /// A name may have any case and separators.
    static func plain(_ name: String) -> String { name.lowercased().filter { $0.isLetter || $0.isNumber } }

    /// Each in its plain form.
    var names: Set<String> { Set(byName.keys) }

    subscript(name: String) -> ImportColumn? { byName.isEmpty ? nil : byName[Self.plain(name)] }

    func applied(to record: ImportRecord) -> ImportRecord {
        guard !byName.isEmpty else { return record }
        let cells = record.cells.map { ImportCell(name: $0.name, column: self[$0.name] ?? $0.column, text: $0.text) }
        return ImportRecord(cells: cells, exported: record.exported)
    }
}
