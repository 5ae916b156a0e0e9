import Primitives

/// What a rule needs to know of one GraphQL document.
struct Document: Sendable {
    /// The SHA-256 of its text in hex, which is also its id as an automatic persisted query.
    /// Nil unless it was asked for.
    let digest: String?
    /// How often each root field would run, over all operations. Directives and type conditions are not evaluated.
    private(set) var rootFields: [String: Int] = [:]

    init(_ text: String, withDigest: Bool = true, budget: inout Budget) throws(Unreadable) {
        let bytes = text.slice
        guard bytes.count <= Limits.text else { throw Unreadable("the document is too large") }
        let parsed = try DocumentParser(parsing: bytes, budget: budget)
        guard !parsed.operations.isEmpty else { throw Unreadable("the document has no operation") }
        budget = parsed.budget
        digest = withDigest ? bytes.sha256.hex : nil
        for operation in parsed.operations {
            // A server merges fields with one response key and enters each fragment once, which also ends a cycle.
            var seen: Set<DocumentParser.Selection> = []
            var pending = operation.selections
            while let selection = pending.popLast() {
                try budget.spend(selection.cost)
                guard seen.insert(selection).inserted else { continue }
                switch selection {
                case .field(let name, _):
                    rootFields[operation.type + "." + name, default: 0] += 1
                case .spread(let name):
                    guard let selections = parsed.fragments[name] else {
                        throw Unreadable("the document uses a fragment that it does not define")
                    }
                    pending += selections
                }
            }
        }
    }
}

extension DocumentParser.Selection {
    /// A long name takes longer to hash, each time that an operation reaches it.
    fileprivate var cost: Int {
        switch self {
        case .field(let name, let key): 1 + (name.utf8.count + key.utf8.count) / 128
        case .spread(let name): 1 + name.utf8.count / 128
        }
    }
}
