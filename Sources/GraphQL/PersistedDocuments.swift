import Primitives

/// The documents that a server holds, which clients name by an id instead of sending them.
package struct PersistedDocuments: Sendable {
    /// What generators call an entry's id, and its document.
    private static let idNames: Set<String> = ["id", "hash", "sha256Hash", "signature", "alias", "documentId"]
    private static let textNames: Set<String> = ["body", "source", "document", "query", "text"]

    /// Keyed by bytes, because strings that differ may still compare as equal.
    private var documents: [Bytes: Document] = [:]

    /// Reads a list of operations, as in Apollo's manifest, or a map from id to document or back.
    package init(json: String) throws(FileMistake) {
        let file = try JSONFile(json.bytes)
        let wrapper = file.json.members?.firstIndex { $0.name == "operations" && $0.value.array != nil }
        if let operations = (wrapper == nil ? file.json : file.json["operations"]).array {
            for (index, operation) in operations.enumerated() {
                let path = (wrapper.map { [$0] } ?? []) + [index]
                let ids = (operation.members ?? []).filter { Self.idNames.contains($0.name) }.compactMap(
                    \.value.persistedID)
                guard !ids.isEmpty else { throw file.mistake("this operation has no id; give it an \"id\"", at: path) }
                try add(operation, as: ids, at: path, in: file)
            }
        } else if let members = file.json.members {
            for (index, member) in members.enumerated() {
                if member.name.contains("{"), let id = member.value.persistedID, !id.contains("{") {
                    try add(.string(member.name), as: [id], at: [index], in: file)
                } else {
                    try add(member.value, as: [member.name], at: [index], in: file)
                }
            }
        } else {
            throw file.mistake("this is no list of documents; give Apollo's manifest, or a map from id to document")
        }
    }

    private mutating func add(_ entry: JSON, as ids: [String], at path: [Int], in file: JSONFile) throws(FileMistake) {
        let label = "the document \"\(ids[0].clipped(to: 80).printable)\""
        let texts = (entry.members ?? []).enumerated().filter {
            Self.textNames.contains($1.name) && $1.value.string != nil
        }
        guard let text = entry.string ?? texts.first?.element.value.string,
            texts.allSatisfy({ $1.value.string == text })
        else { throw file.mistake("\(label) has no one text; give a string, or an object with a \"body\"", at: path) }
        var budget = Budget()
        let document: Document
        do { document = try Document(text, budget: &budget) } catch {
            throw file.mistake(
                "\(label) cannot be read: \(error.reason); correct it, or generate the file again",
                at: path + texts.prefix(1).map(\.offset))
        }
        for id in ids {
            if let earlier = documents.updateValue(document, forKey: id.bytes), earlier.digest != document.digest {
                throw file.mistake("\(label) is listed twice, with different texts; keep one", at: path)
            }
        }
    }

    /// A hash names one document, whatever stands before it: `sha256:`, Hive's `app~version~` or GraphQL Ruby's `app/`.
    subscript(id: String) -> Document? {
        if let exact = documents[id.bytes] ?? documents[("sha256:" + id).bytes] { return exact }
        guard let mark = id.utf8.lastIndex(where: ":~/".utf8.contains) else { return nil }
        let rest = Bytes(id.utf8[mark...].dropFirst())
        let isHash = rest.count >= 32 && rest.allSatisfy { $0.hexValue != nil }
        return isHash || id.bytes == "sha256:".bytes + rest ? documents[rest] ?? documents["sha256:".bytes + rest] : nil
    }
}

extension JSON {
    var persistedID: String? { string ?? int?.description }
}
