import Policy
import Primitives
import Synchronization

/// App versions as metrics show them: the first hundred plausible ones, and `other`.
package final class VersionLabels: Sendable {
    static let maximum: Int = 100

    private let known: Mutex<Set<String>> = Mutex([])

    package init() {}

    package func label(for claims: InstallClaims?) -> String {
        guard let claims else { return "" }
        if let known = claims.versionLabel { return known }
        let found = claims.version.map(label(forVersion:)) ?? ""
        claims.versionLabel = found
        return found
    }

    private func label(forVersion version: String) -> String {
        guard version.utf8.count <= 24,
            version.utf8.allSatisfy({ $0.isDigit || $0.isLetter || ".-_+".utf8.contains($0) })
        else { return "other" }
        return known.withLock { known in
            if known.count < Self.maximum { known.insert(version) }
            return known.contains(version) ? version : "other"
        }
    }
}
