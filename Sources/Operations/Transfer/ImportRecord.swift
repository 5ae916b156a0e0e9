import Primitives

/// One row as the file has it, whether that is CSV or JSON.
package struct ImportRecord: Equatable {
    /// Every cell, also the empty and the ignored ones.
    let cells: [ImportCell]
    /// The whole object, when the row is from attestgate's own export.
    var exported: JSON?

    /// The cells of one kind that hold a value. A table may have several.
    package subscript(column: ImportColumn) -> [ImportCell] { cells.filter { $0.column == column && !$0.isNull } }

    /// The names of the columns that say nothing to an import.
    var ignoredColumns: [String] {
        let keyIDs = keyIDs
        return cells.filter { $0.column == .ignored || $0.column == .rowID && !$0.isNull && !keyIDs.contains($0) }
            .map(\.name)
    }

    /// A plain `id` counts only when nothing else names the key, and it is as long as a key id.
    var keyIDs: [ImportCell] {
        let named = self[.keyID]
        return named.isEmpty ? self[.rowID].filter { $0.binaryReadings.contains { $0.count == 32 } } : named
    }

    static func parse(json text: Bytes) -> Result<ImportRecord, Malformed> {
        let json: JSON
        // Through a string, so that raw bytes in a column of no interest do not spoil the row.
        do { json = try JSON(parsing: text.text) } catch { return .failure(Malformed("\(error)")) }
        if json["format"].int != nil,
            ["install", "history", "ban", "device", "block", "exception"].contains(where: { json[$0] != .null })
        {
            return .success(ImportRecord(cells: [], exported: json))
        }
        // DynamoDB's export wraps each row.
        guard let members = json["Item"].members ?? json.members else {
            return .failure(Malformed("the row is not a JSON object"))
        }
        if members.contains(where: { $0.value.array?.first?.members != nil }),
            !members.contains(where: { ImportColumn(name: $0.name) == .publicKey })
        {
            return .failure(Malformed("the rows are inside an object; take the array out, as with `jq .NAME`"))
        }
        let cells = members.map {
            ImportCell(name: $0.name, column: ImportColumn(name: $0.name), text: plain($0.value))
        }
        return .success(ImportRecord(cells: cells))
    }

    /// How MongoDB and DynamoDB tag a value with its type.
    private static let typeTags: Set<String> = [
        "$binary", "$date", "$numberInt", "$numberLong", "$numberDouble", "S", "N", "B", "BOOL",
    ]

    /// A value as it would stand in CSV.
    private static func plain(_ value: JSON) -> String {
        guard let members = value.members else { return value.string ?? value.serialized }
        if members.count == 1, typeTags.contains(members[0].name) { return plain(members[0].value) }
        if value["NULL"].bool == true { return "" }
        if let text = value["base64"].string { return text }
        if value["type"].string == "Buffer", let data = value["data"].array {
            return data.compactMap { $0.int.flatMap(UInt8.init(exactly:)) }.hex
        }
        return value.serialized
    }
}
