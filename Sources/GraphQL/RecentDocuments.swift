import Primitives

/// The automatic persisted queries that one loop has seen with their documents. Each is kept under the hash of its own
/// text, so no client can put another document in its place.
package final class RecentDocuments {
    private static let capacity: Int = 2000
    /// A document with more in its root fields' names is asked for each time.
    private static let maximumSize: Int = 1024

    private var documents: BoundedCache<String, Document> = BoundedCache(capacity: RecentDocuments.capacity)

    package init() {}

    func document(withDigest digest: String) -> Document? { documents.value(for: digest) }

    func add(_ document: Document) {
        guard let digest = document.digest,
            document.rootFields.keys.reduce(0, { $0 + $1.utf8.count }) <= Self.maximumSize
        else { return }
        documents.insert(document, for: digest)
    }
}
