import Primitives

/// Lists as people type them, and as spreadsheets and SQL clients save them.
extension ListTable {
    /// The delimiter is told from so many lines.
    private static let sampleSize: Int = 1000

    init(text: Bytes, column: String?) throws(InvalidAction) {
        self.init()
        var splitter = LineSplitter()
        let lines = splitter.lines(adding: text[...], isLast: true)
        let delimiter = Self.delimiter(of: Array(lines.prefix(Self.sampleSize)))
        isProse = delimiter == nil
        var reader = CSVRows(delimiter: delimiter ?? UInt8(ascii: ","))
        var all: [Row] = []
        for row in reader.rows(adding: lines, isLast: true) {
            do {
                let cells = try row.cells.get()
                all.append(Row(line: row.line, cells: isProse ? Self.words(in: cells) : cells))
            } catch {
                // What follows an open quote may be someone's note.
                throw InvalidAction("line \(row.line): \(error); correct that line")
            }
        }
        let start = all.firstIndex { !$0.ids.isEmpty && !$0.isComment } ?? all.count
        // Read as words, the members of JSON would fall into one column.
        let lastLine = all.dropFirst(start).first?.line ?? lines.count
        if let json = lines.prefix(lastLine).first(where: { $0.text.map(Self.isJSON) == true }) {
            throw InvalidAction("line \(json.number): JSON begins here; take out the other text around it")
        }
        names = header(among: all[..<start], above: all.dropFirst(start).first, column: column)
        rows = all[..<start].filter { $0.cells != names && !$0.isComment && $0.holdsDamagedID }
        try add(all[start...].filter { !$0.isComment && ($0.cells.isEmpty || $0.cells != names) })
        // Two ids may be a cheat and a reporter. More, with nothing beside them, are a list on one line.
        if names.isEmpty, column == nil, rows.count == 1, let row = rows.first, row.ids.count > 2,
            row.ids.count == row.cells.count(where: { !$0.isEmpty })
        {
            rows = row.ids.map { Row(line: row.line, cells: [$0.id]) }
        }
    }

    /// The one under which a header is found, or else the earliest id beside another cell.
    private static func delimiter(of lines: [LineSplitter.Line]) -> UInt8? {
        let ranked = CSVRows.delimiters.compactMap { delimiter -> (rank: Int, delimiter: UInt8)? in
            var reader = CSVRows(delimiter: delimiter)
            let rows = reader.rows(adding: lines, isLast: true).map {
                Row(line: $0.line, cells: (try? $0.cells.get()) ?? [])
            }
            .filter { $0.cells.count > 1 }
            let first = rows.firstIndex { !$0.ids.isEmpty && !$0.isComment }
            let header = rows[..<(first ?? rows.count)].first(where: \.isHeader)
            // A title may read as a header, so one with no ids below it comes last.
            guard let first else { return header.map { _ in (Int.max, delimiter) } }
            return (header == nil ? rows[first].line : 0, delimiter)
        }
        return ranked.min { $0.rank < $1.rank }?.delimiter
    }

    /// Without a bullet or a number before them, and a comment after them.
    private static func words(in cells: [String]) -> [String] {
        let words = cells.flatMap { $0.split(whereSeparator: \.isWhitespace) }.map(String.init)
        let isBullet =
            words.count > 1 && words[0].allSatisfy { "-*•+.)".contains($0) || $0.isNumber } && id(words[0]) == nil
        let rest = words.dropFirst(isBullet ? 1 : 0)
        return rest.prefix(1) + rest.dropFirst().prefix { !$0.hasPrefix("#") && $0 != "//" && $0 != "--" }
    }

    private func header(among above: ArraySlice<Row>, above first: Row?, column: String?) -> [String] {
        let width = first?.cells.count ?? 0
        let candidates = above.filter { !$0.cells.isEmpty && $0.ids.isEmpty && (!isProse || $0.cells.count == width) }
        let named = candidates.last { row in
            row.isHeader && (!isProse || width > 1) && (row.cells.count > 1 || width == 1)
                || column.map { given in row.cells.contains { ListColumnName($0).isSame(as: given) } } == true
        }
        // A title above a table has one cell, and a sentence above a list is no header.
        let wide = candidates.last { !isProse && !$0.holdsDamagedID && $0.cells.count(where: { !$0.isEmpty }) > 1 }
        return (named ?? wide)?.cells ?? []
    }

    /// Ids below a second heading or header may be anything, such as those to spare.
    private mutating func add(_ body: [Row]) throws(InvalidAction) {
        let end = body.lastIndex { !$0.ids.isEmpty } ?? 0
        for (index, row) in body.enumerated() where !row.cells.isEmpty {
            if row.ids.isEmpty, index < end, !row.holdsDamagedID {
                let filled = row.cells.filter { !$0.isEmpty }
                let standsApart = filled.last?.hasSuffix(":") == true || index > 0 && body[index - 1].cells.isEmpty
                guard !(standsApart && (isProse || filled.count == 1)),
                    !(row.isHeader && (!isProse || filled.count == 1))
                else {
                    throw InvalidAction(
                        "line \(row.line): a second list seems to begin here; keep one list in a file, with its header on top"
                    )
                }
            }
            rows.append(row)
        }
    }
}

extension ListTable.Row {
    fileprivate var isHeader: Bool {
        ids.isEmpty && cells.lazy.map(ListColumnName.init).contains { $0.namesInstall || $0.namesID }
    }

    /// `#12` is a ticket's number, and `#NAME?` what a spreadsheet makes of an id that starts with a dash.
    fileprivate var isComment: Bool {
        guard let first = cells.first, id(at: 0) == nil else { return false }
        return first.hasPrefix("//") || first.hasPrefix("#") && first != "#NAME?" && Int(first.dropFirst()) == nil
    }

    fileprivate var holdsDamagedID: Bool {
        cells.contains { $0 == "#NAME?" || $0.utf8.count >= 32 && !$0.contains(where: \.isWhitespace) }
    }
}
