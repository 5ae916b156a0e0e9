import Primitives
import Synchronization

/// App versions as metrics show them: the first hundred plausible ones, and `other`.
final class VersionLabels: Sendable {
    static let maximum: Int = 100

    private let known: Mutex<Set<String>> = Mutex([])

    func label(for version: String?) -> String {
        guard let version else { return "" }
        guard version.utf8.count <= 24,
            version.utf8.allSatisfy({ $0.isDigit || $0.isLetter || ".-_+".utf8.contains($0) })
        else { return "other" }
        return known.withLock { known in
            if known.count < Self.maximum { known.insert(version) }
            return known.contains(version) ? version : "other"
        }
    }
}
