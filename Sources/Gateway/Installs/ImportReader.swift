import Primitives

/// Reads JSON lines or CSV piece by piece, as spreadsheets and other backends save them, into rows with known names.
package struct ImportReader {
    package struct Row: Equatable {
        package let line: Int
        package let content: Result<JSON, Malformed>
    }

    private enum Format {
        case undecided
        case jsonLines
        case csv(delimiter: UInt8, columns: [String?])
    }

    package static let maximumLine: Int = 256 << 10
    /// How far down the header may stand, below titles and empty rows.
    package static let maximumPreamble: Int = 20

    private static let names: [String: String] = [
        "keyid": "key_id", "id": "key_id", "installid": "key_id", "publickey": "public_key", "pubkey": "public_key",
        "publickeypem": "public_key", "counter": "counter", "signcount": "counter", "environment": "environment",
        "app": "app", "revokedat": "revoked_at",
    ]

    private var format: Format = .undecided
    private var decoder: TextDecoder = TextDecoder()
    private var pending: Bytes = []
    private var isOverlong: Bool = false
    private var lastWasReturn: Bool = false
    private var line: Int = 0
    /// A record whose quotes are still open, as around a PEM key.
    private var unfinished: (line: Int, text: Bytes)?

    package init() {}

    /// The rows that `bytes` completes; empty `bytes` end the file. Throws if the file as a whole is unusable.
    package mutating func rows(adding bytes: Bytes) throws -> [Row] {
        var rows: [Row] = []
        var rest = decoder.decode(bytes)[...]
        while let end = rest.firstIndex(where: { $0 == 10 || $0 == 13 }) {
            let isSecondHalf = lastWasReturn && end == rest.startIndex && rest[end] == 10
            append(rest[..<end])
            if !isSecondHalf { try finishLine(into: &rows) }
            lastWasReturn = rest[end] == 13
            rest = rest[(end + 1)...]
        }
        if !rest.isEmpty { lastWasReturn = false }
        append(rest)
        guard bytes.isEmpty else { return rows }
        try finishLine(into: &rows)
        try abandonUnfinished(into: &rows)
        if case .undecided = format { throw Self.noHeader }
        return rows
    }

    private mutating func append(_ bytes: ByteSlice) {
        isOverlong = isOverlong || pending.count + bytes.count > Self.maximumLine
        if !isOverlong { pending += bytes }
    }

    private mutating func finishLine(into rows: inout [Row]) throws {
        line += 1
        defer {
            pending = []
            isOverlong = false
        }
        guard !isOverlong else {
            return rows.append(Row(line: line, content: .failure(Malformed("the line is longer than 256 KiB"))))
        }
        try take(pending, line: line, into: &rows)
    }

    private mutating func take(_ text: Bytes, line: Int, into rows: inout [Row]) throws {
        let bare = text[...].trimmed
        switch format {
        case .undecided where bare.first?.is("{") == true, .jsonLines:
            format = .jsonLines
            if !bare.isEmpty { rows.append(Row(line: line, content: Self.object(bare))) }
        case .undecided:
            if bare.first?.is("[") == true {
                throw Malformed("this looks like a JSON array; write one object on each line")
            }
            format = Self.header(in: text) ?? .undecided
            if case .undecided = format, line >= Self.maximumPreamble { throw Self.noHeader }
        case .csv(let delimiter, let columns):
            let record = unfinished.map { (line: $0.line, text: $0.text + [10] + text) } ?? (line: line, text: text)
            guard let cells = Self.cells(of: record.text, delimiter: delimiter) else {
                unfinished = record
                if line - record.line >= 8 { try abandonUnfinished(into: &rows) }
                return
            }
            unfinished = nil
            guard cells.contains(where: { !$0.isEmpty }) else { return }
            let members = zip(columns, cells).compactMap { name, cell in
                cell.isEmpty ? nil : name.map { JSON.Member($0, cell.json) }
            }
            let hasExtra = cells.dropFirst(columns.count).contains { !$0.isEmpty }
            rows.append(
                Row(
                    line: record.line,
                    content: hasExtra
                        ? .failure(Malformed("the row has more cells than the header")) : .success(.object(members))))
        }
    }

    /// A stray quote costs its own row, and not those that follow.
    private mutating func abandonUnfinished(into rows: inout [Row]) throws {
        while let (start, text) = unfinished.take() {
            rows.append(Row(line: start, content: .failure(Malformed("a quote is never closed"))))
            for (offset, later) in text.split(separator: 10, omittingEmptySubsequences: false).enumerated().dropFirst()
            {
                try take(Bytes(later), line: start + offset, into: &rows)
            }
        }
    }

    private static var noHeader: Malformed {
        Malformed("expected JSON lines, or CSV with a header that names key_id, public_key and counter")
    }

    private static func known(_ name: String) -> String? { names[name.utf8.filter(\.isLetter).map(\.lowercased).text] }

    private static func header(in text: Bytes) -> Format? {
        for delimiter in ",;\t|".utf8 {
            let columns = (cells(of: text, delimiter: delimiter) ?? []).map(known)
            if columns.contains("public_key"), columns.contains("counter") {
                return .csv(delimiter: delimiter, columns: columns)
            }
        }
        return nil
    }

    private static func object(_ text: ByteSlice) -> Result<JSON, Malformed> {
        do {
            guard let members = try JSON(parsing: text).members else {
                throw Malformed("the line is not a JSON object")
            }
            return .success(.object(members.map { JSON.Member(known($0.name) ?? $0.name, $0.value) }))
        } catch { return .failure(Malformed("\(error)")) }
    }

    /// RFC 4180, with spaces around cells and a spreadsheet's leading apostrophe dropped. Nil while a quote is open.
    private static func cells(of record: Bytes, delimiter: UInt8) -> [String]? {
        var cells = [String]()
        var cell = Bytes()
        var isQuoted = false
        var previous = UInt8(0)
        func finish() {
            let text = cell[...].trimmed
            cells.append((text.first?.is("'") == true ? text.dropFirst() : text).text)
            cell.removeAll(keepingCapacity: true)
        }
        for byte in record {
            if byte.is("\"") {
                if !isQuoted, previous.is("\"") { cell.append(byte) }
                isQuoted.toggle()
            } else if byte == delimiter, !isQuoted {
                finish()
            } else {
                cell.append(byte)
            }
            previous = byte
        }
        finish()
        return isQuoted ? nil : cells
    }
}
