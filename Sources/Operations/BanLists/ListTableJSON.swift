import Primitives

/// Lists in JSON: an array of ids or of records, one record after another, or an object around such an array.
extension ListTable {
    private static let maximumColumns: Int = 256

    static func isJSON(_ text: Bytes) -> Bool {
        let start = Bytes(text.lazy.filter { $0 > 0x20 }.prefix(2))
        return start.first?.is("{") == true
            || start.first?.is("[") == true && start.last.map("\"'{[]".utf8.contains) == true
    }

    init(json text: Bytes, column: String?) throws(InvalidAction) {
        self.init()
        var splitter = JSONObjectSplitter(line: 1, maximumRow: text.count)
        var items: [(line: Int, value: JSON)] = []
        for piece in splitter.pieces(adding: (text + [10])[...], isLast: true) {
            do {
                var text = try piece.text.get().text.trimmed
                if text.hasPrefix("\""), text.hasSuffix(",") || text.hasSuffix("]") { text.removeLast() }
                items.append((piece.line, try Self.id(text.trimmed).map(JSON.string) ?? JSON(parsing: text)))
            } catch { throw InvalidAction("line \(piece.line): this is not valid JSON (\(error)); correct it") }
        }
        if items.count == 1, let wrapped = try Self.list(inside: items[0].value, line: items[0].line, column: column) {
            // `column` names the array, or else a member of its records.
            items = wrapped.items.map { (items[0].line, $0) }
            for item in items { add(item.value, line: item.line, loneName: wrapped.name) }
        } else {
            for item in items { add(item.value, line: item.line, loneName: nil) }
        }
    }

    /// Nil unless some member is an array with ids. The members are then chosen among as columns are.
    private static func list(inside json: JSON, line: Int, column: String?) throws(InvalidAction) -> (
        name: String, items: [JSON]
    )? {
        let holding = (json.members ?? []).compactMap { member in firstID(in: member.value).map { (member, $0) } }
        guard holding.contains(where: { $0.0.value.array != nil }) else { return nil }
        let table = ListTable(names: holding.map(\.0.name), rows: [Row(line: line, cells: holding.map(\.1))])
        let namesMember = column.map { given in table.names.contains { ListColumnName($0).isSame(as: given) } } == true
        let member = holding[try table.listColumn(named: namesMember ? column : nil)].0
        return (member.name, member.value.array ?? [member.value])
    }

    private static func firstID(in json: JSON) -> String? {
        if let text = json.string { return id(text) }
        for child in json.array ?? json.members?.map(\.value) ?? [] { if let id = firstID(in: child) { return id } }
        return nil
    }

    private mutating func add(_ item: JSON, line: Int, loneName: String?) {
        if let text = item.string, loneName == nil {
            var row = Row(line: line, cells: [])
            row.loneID = Self.id(text)
            return rows.append(row)
        }
        var cells: [String] = []
        for (name, text) in Self.leaves(of: item, named: item.string == nil ? "" : loneName ?? "") {
            if !names.contains(name), names.count < Self.maximumColumns { names.append(name) }
            guard let column = names.firstIndex(of: name) else { continue }
            cells += repeatElement("", count: max(0, column + 1 - cells.count))
            cells[column] = text
        }
        rows.append(Row(line: line, cells: cells))
    }

    /// Each plain value with its path, such as `install.id`.
    private static func leaves(of json: JSON, named name: String) -> [(String, String)] {
        let children = json.members ?? json.array?.enumerated().map { JSON.Member(String($0 + 1), $1) }
        guard let children else { return json == .null ? [] : [(name, json.string ?? json.serialized)] }
        return children.prefix(maximumColumns).flatMap {
            leaves(of: $0.value, named: (name.isEmpty ? $0.name : name + "." + $0.name).clipped())
        }
    }
}
