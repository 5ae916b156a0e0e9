/// Why a request cannot be read. The words are fixed, so no client's text reaches a log through them.
struct Unreadable: Error {
    static let syntax: Unreadable = Unreadable("the document is not a valid GraphQL request")

    let reason: String

    init(_ reason: StaticString) { self.reason = reason.description }
}

/// What one request may cost to read. Beyond any of these it is unreadable.
enum Limits {
    /// Bytes of JSON, of a form or of a document. The files of an upload do not count.
    static let text: Int = 1 << 20
    /// Selections, lists, objects and types inside one another.
    static let depth: Int = 64
    /// Entries of a batch, parameters of a URL or a form, members of a request, and parts of an upload.
    static let items: Int = 256
    /// Tokens read and selections followed, over all documents of a request.
    static let steps: Int = 50_000
}

/// Counts the work done for one request, since fragments and batches can multiply it.
struct Budget {
    private var left: Int = Limits.steps

    mutating func spend(_ steps: Int = 1) throws(Unreadable) {
        left -= steps
        guard left >= 0 else { throw Unreadable("the request takes too much work to read") }
    }
}
