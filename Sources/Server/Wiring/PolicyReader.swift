import Gateway
import Policy
import Primitives

/// Reads a policy and its files from the disk, and remembers which version of each it met. All calls block.
package final class PolicyReader {
    enum Source: Hashable {
        case file(String)
        case pattern(String)

        /// The files that it stands for now.
        var states: [FileState] {
            switch self {
            case .file(let path): [FileState(path)]
            case .pattern(let pattern): ((try? File.paths(matching: pattern)) ?? []).map(FileState.init)
            }
        }
    }

    struct FileState: Hashable {
        let path: String
        /// Nil for a file that is absent.
        let version: FileVersion?

        init(_ path: String) {
            self.path = path
            version = FileVersion(path: path)
        }
    }

    /// Each as it was just before it was first read.
    private(set) var sources: [Source: [FileState]] = [:]
    private let confirm: (PolicyReader) -> Bool

    /// Whether what was read may be used, or be blamed. Ask once all is read.
    private(set) lazy var isWhole: Bool = confirm(self)

    package init(confirm: @escaping (PolicyReader) -> Bool = { _ in true }) { self.confirm = confirm }

    package func policy(at path: String) throws -> Policy { try load(path, needsSecrets: true).policy }

    /// For a pipeline. The result lacks whatever is listed as unchecked, so it must not be served.
    package func policyWithoutSecrets(at path: String) throws -> Policy.Loaded { try load(path, needsSecrets: false) }

    /// For a command that opens the store, in a shell that may lack the gateway's other variables and secrets. If it
    /// does, the result has no digest, and must not be served.
    package func policyForCommand(at path: String, needsRoutes: Bool) throws -> Policy {
        if let whole = try? policy(at: path) { return whole }
        var partial = try load(path, needsSecrets: false) { ($0.needsStore, $0.readsRoutes) = (true, needsRoutes) }
            .policy
        partial.digest = ""
        return partial
    }

    /// For the keys and certificates that a policy names.
    package func files(excusing unchecked: [UncheckedValue] = []) -> FileLoader {
        FileLoader(ignoring: Set(unchecked.map(\.position)), reading: read)
    }

    private func load(_ path: String, needsSecrets: Bool, _ adjust: (inout PolicyInputs) -> Void = { _ in }) throws
        -> Policy.Loaded
    {
        var inputs = PolicyInputs(environment: environmentVariable)
        inputs.read = read
        inputs.paths = paths
        inputs.realPath = File.realPath
        inputs.needsSecrets = needsSecrets
        adjust(&inputs)
        note(.file(path))
        return try Policy.load(File.read(path, limit: Policy.maximumFileSize), path: path, inputs: inputs)
    }

    private func read(_ path: String) throws -> Bytes {
        note(.file(path))
        return try File.readDecoded(path, limit: 16 << 20)
    }

    private func paths(matching pattern: String) throws -> [String] {
        note(.pattern(pattern))
        return try File.paths(matching: pattern)
    }

    private func note(_ source: Source) { if sources[source] == nil { sources[source] = source.states } }
}
