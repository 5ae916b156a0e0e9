import Gateway
import Policy

/// A policy that judges the same traffic as the live one, and changes nothing.
package struct Candidate: Sendable {
    let policy: Policy
    let callerKeys: CallerKeys

    /// Reads the files that its callers name. It needs no others.
    package init(_ policy: Policy, files: FileLoader = .ofDisk) throws {
        var files = files
        self.policy = policy
        callerKeys = CallerKeys(policy.callers, files: &files)
        guard files.errors.isEmpty else { throw files.errors }
    }

    /// Its fault is logged by itself, and holds nothing else up.
    package init?(path: String?, log: Log, reader: PolicyReader = PolicyReader()) {
        guard let path else { return nil }
        do { try self.init(reader.policy(at: path), files: reader.files()) } catch {
            log.warn("candidate_failed", "no candidate is compared: \(error)")
            return nil
        }
    }
}
