import Primitives

/// The documents that a server holds, which clients name by an id instead of sending them.
package struct PersistedDocuments: Sendable {
    /// Keyed by bytes, because strings that differ may still compare as equal.
    private var documents: [Bytes: Document] = [:]

    /// Reads Apollo's manifest, or a map from id to document. Throws an `OperatorError` that names the fault.
    package init(json: String) throws {
        for (id, body) in try Self.entries(in: json) {
            let label = "the document \"\(id.clipped(to: 80).printable)\""
            guard let text = body.string else { throw OperatorError("\(label) is not a string") }
            var budget = Budget()
            let document: Document
            do {
                document = try Document(text, budget: &budget)
            } catch {
                throw OperatorError("\(label) cannot be read: \(error.reason)")
            }
            if let earlier = documents.updateValue(document, forKey: id.bytes), earlier.digest != document.digest {
                throw OperatorError("\(label) is listed twice, with different texts")
            }
        }
    }

    private static func entries(in text: String) throws -> [(id: String, body: JSON)] {
        let json: JSON
        do {
            json = try JSON(parsing: text)
        } catch {
            throw OperatorError("the persisted documents are not JSON: \(error)")
        }
        if let operations = json["operations"].array {
            return try operations.enumerated().map { index, operation in
                guard let id = operation["id"].string, operation["body"] != .null else {
                    throw OperatorError("operation \(index + 1) of the manifest needs an \"id\" and a \"body\"")
                }
                return (id, operation["body"])
            }
        }
        guard let members = json.members else {
            throw OperatorError("the persisted documents are neither Apollo's manifest nor a map from id to document")
        }
        return members.map { ($0.name, $0.value) }
    }

    /// The GraphQL over HTTP specification puts `sha256:` before an id that manifests list without it.
    subscript(id: String) -> Document? {
        documents[id.bytes] ?? (id.hasPrefix("sha256:") ? documents[Bytes(id.utf8.dropFirst(7))] : nil)
    }
}
