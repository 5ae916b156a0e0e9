import HTTP
import Primitives

/// What a request would have a GraphQL server run.
package enum GraphQLReading: Equatable, Sendable {
    /// For each root field, such as `mutation.transfer`, how often it could run. Aliases and batch entries count.
    case rootFields([String: Int], operations: Int = 1)
    /// It names an automatic persisted query that is not known. `batch` is the length of a list of requests.
    case unknownHash(batch: Int?)
    /// Why that cannot be told, in fixed words with none of the client's text.
    case unreadable(String)
}

/// Finds the documents of a request in every place where a server may look for one.
package enum GraphQLRequest {
    /// Reads a request with its whole body. Whatever some server could read in another way is unreadable.
    package static func read(
        _ head: RequestHead, body: Bytes, persisted: PersistedDocuments?, recent: RecentDocuments? = nil
    ) -> GraphQLReading {
        do throws(Unreadable) {
            guard !head.asksForWebSocket else {
                throw Unreadable("a WebSocket carries its documents after the handshake")
            }
            let url = try Parameters(form: head.queryString)
            let body = try RequestBody(body, head: head)
            var count = FieldCount(persisted: persisted, recent: recent)
            for entry in body.entries { try count.add(entryFrom: [url, body.shared, entry]) }
            if count.lacksDocument { return .unknownHash(batch: body.isBatch ? body.entries.count : nil) }
            return .rootFields(count.rootFields, operations: count.operations)
        } catch {
            return .unreadable(error.reason)
        }
    }
}

extension GraphQLRequest {
    /// Reads an upload that is too large to hold from its start. The reading is true only if the whole body passes
    /// the check. Nil for any other request.
    package static func read(
        _ head: RequestHead, startOfUpload start: Bytes, persisted: PersistedDocuments?, recent: RecentDocuments? = nil
    ) -> (reading: GraphQLReading, check: UploadCheck)? {
        guard let (parts, check) = UploadCheck.splitting(start, head: head) else { return nil }
        var head = head
        head.contentLength = nil
        return (read(head, body: parts, persisted: persisted, recent: recent), check)
    }
}

/// Adds up the root fields of a request's entries.
private struct FieldCount {
    private(set) var rootFields: [String: Int] = [:]
    private(set) var operations: Int = 0
    private(set) var lacksDocument: Bool = false
    private let persisted: PersistedDocuments?
    private let recent: RecentDocuments?
    private var budget: Budget = Budget()

    init(persisted: PersistedDocuments?, recent: RecentDocuments?) {
        self.persisted = persisted
        self.recent = recent
    }

    /// Servers differ on which place wins, so the document of each one counts.
    mutating func add(entryFrom places: [Parameters]) throws(Unreadable) {
        var documents: [Document] = []
        let ids = places.flatMap(\.ids)
        for text in places.flatMap(\.documents) {
            // Long strings and comments are few tokens, and every entry of a batch reads a shared document again.
            try budget.spend(text.utf8.count / 64)
            documents.append(try Document(text, withDigest: !ids.isEmpty, budget: &budget))
        }
        for id in ids {
            let sent = documents.first { id == $0.digest || id == $0.digest.map { "sha256:" + $0 } }
            let isAutomatic = recent != nil && places.contains { $0.hash == id }
            if isAutomatic, let sent { recent?.add(sent) }
            guard let named = persisted?[id] ?? sent ?? (isAutomatic ? recent?.document(withDigest: id) : nil) else {
                guard isAutomatic, documents.isEmpty, ids.count == 1 else {
                    throw Unreadable("a persisted id is unknown")
                }
                lacksDocument = true
                return
            }
            documents.append(named)
        }
        guard let first = documents.first else { throw Unreadable("the request has no document") }
        // A server might keep the document under the id, and run it later for the id alone. Clients print a listed
        // document in their own way, which does no harm while it has the same root fields.
        guard ids.isEmpty || documents.allSatisfy({ $0.rootFields == first.rootFields }) else {
            throw Unreadable("a persisted id comes with another document than its own")
        }
        var most: [String: Int] = [:]
        for document in documents {
            try budget.spend(document.rootFields.count)
            most.merge(document.rootFields, uniquingKeysWith: max)
        }
        let runs = places.map(\.runs).max() ?? 1
        operations += runs
        for (field, count) in most { rootFields[field, default: 0] += count * runs }
    }
}

extension RequestHead {
    /// A proxy that asks by forward auth leaves `Upgrade` out, and passes the handshake's other headers on.
    fileprivate var asksForWebSocket: Bool {
        isWebSocket || headers["sec-websocket-version"] != nil || headers["sec-websocket-key"] != nil
            || headers.values("upgrade").contains { $0.text.lowercased().contains("websocket") }
    }
}
