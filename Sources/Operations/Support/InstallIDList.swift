import Primitives
import Store

/// The install ids in a file: one to a line, a column of a table, or a JSON list.
package struct InstallIDList: Equatable, Sendable {
    package struct Fault: Equatable, Sendable {
        package let line: Int
        package let problem: String
    }

    /// In the file's order, each once.
    package private(set) var ids: [String] = []
    package private(set) var faults: [Fault] = []

    package init(text: Bytes) {
        var splitter = LineSplitter()
        var seen: Set<String> = []
        for line in splitter.lines(adding: text[...], isLast: true) {
            guard let text = line.text else {
                faults.append(Fault(line: line.number, problem: "the line is longer than 256 KiB"))
                continue
            }
            let words = text.split { !$0.isLetter && !$0.isDigit && !"+/-_=".utf8.contains($0) }.map(\.text)
            let found = words.compactMap(Self.id)
            if Set(found).count > 1, found.count < words.count {
                faults.append(
                    Fault(line: line.number, problem: "several values could be the id; keep one column of them"))
            } else if !found.isEmpty {
                ids += found.filter { seen.insert($0).inserted }
            } else if Self.shouldHaveID(words, isAmongIDs: !ids.isEmpty) {
                faults.append(Fault(line: line.number, problem: "expected an install id of 43 characters, saw none"))
            }
        }
    }

    private static func id(_ word: String) -> String? {
        word.utf8.count == 64 ? Bytes(hex: word)?.base64URL : Install.canonicalID(word)
    }

    /// Rules, empty rows, and titles above the first id are no fault. A word that looks like a damaged id is one.
    private static func shouldHaveID(_ words: [String], isAmongIDs: Bool) -> Bool {
        let meaningful = words.filter { $0.utf8.contains { $0.isLetter || $0.isDigit } }
        let isRowCount = meaningful.count == 2 && meaningful[1].hasPrefix("row")
        return isAmongIDs ? !meaningful.isEmpty && !isRowCount : meaningful.contains { $0.utf8.count >= 32 }
    }
}
