import Primitives

/// The installs that a file's author means as a list: one to a line, one column of a table, or one member in JSON.
/// An id that stands anywhere else, such as a reporter's, is not on it.
package struct InstallIDList: Equatable, Sendable {
    package struct Fault: Equatable, Sendable {
        package let line: Int
        package let problem: String
    }

    /// In the file's order, each once.
    package private(set) var ids: [String] = []
    /// Rows that hold no id where the others do.
    package private(set) var faults: [Fault] = []

    /// `column` is a name, or a number from 1. Throws where the list cannot be told from the rest of the file.
    package init(text: Bytes, column: String? = nil) throws(InvalidAction) {
        let table =
            try ListTable.isJSON(text) ? ListTable(json: text, column: column) : ListTable(text: text, column: column)
        let chosen = try table.listColumn(named: column)
        var seen: Set<String> = []
        for row in table.rows {
            if let id = row.loneID ?? row.id(at: chosen) {
                // A delimiter in a note moves the cells that follow it.
                if chosen > 0, row.ids.count > 1, !table.names.isEmpty, row.cells.count > table.names.count {
                    faults.append(Fault(line: row.line, problem: "the row has more cells than the header"))
                } else if seen.insert(id).inserted {
                    ids.append(id)
                }
            } else {
                faults.append(Fault(line: row.line, problem: "expected an install id of 43 characters, saw none"))
            }
        }
    }
}
