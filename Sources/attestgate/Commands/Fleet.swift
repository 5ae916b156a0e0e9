import Gateway
import Operations
import Policy
import Primitives
import Store

/// The commands that are about all replicas at once.
extension Command {
    static let fleet: [Command] = [
        Command(
            name: "override", operands: ["[tiers|all|off]"],
            summary: "Relax enforcement on every replica for a time, end that, or show it",
            options: [.policy, Option("for", "TIME", "How long, such as 1h. At most 1d"), .reason], run: runOverride),
        Command(name: "replicas", summary: "List the running replicas with their policies", options: [.policy, .json]) {
            arguments in
            let (list, onDisk) = try await withInstalls(arguments) { installs in
                let replicas = try await ReplicaList(store: installs.store).running(with: nil, at: .now)
                return (ReplicaList.json(of: replicas, at: .now), installs.policy.digest)
            }
            guard !arguments.has("json") else { return say(list.serialized) }
            if onDisk.isEmpty {
                complain("warning: this file lacks a variable or a secret, so no policy is compared with it")
            }
            let rows = (list["replicas"].array ?? []).map { replica in
                ["id", "version", "policy", "seen_at"].map { replica[$0].plain }
                    + [onDisk.isEmpty || replica["policy"].string == onDisk ? "" : "differs from this file"]
            }
            say(rows.isEmpty ? "No replica is running." : table([["ID", "VERSION", "POLICY", "SEEN", ""]] + rows))
        },
    ]

    @Sendable private static func runOverride(_ arguments: Arguments) async throws {
        guard let word = arguments.operands.first?.lowercased() else {
            guard !arguments.has("for") else { throw UsageError("say what to relax: tiers or all") }
            return say(describe(try await withInstalls(arguments) { try await StoredOverride(store: $0.store).read() }))
        }
        let relaxation = Relaxation(rawValue: word)
        guard relaxation != nil || word == "off" else {
            throw UsageError("expected tiers, all or off, not \(word.redacted)")
        }
        let span = try arguments.parsed("for", "a time such as 1h") { TimeSpan($0) }
        guard (span == nil) == (relaxation == nil) else {
            throw UsageError(relaxation == nil ? "off takes no --for" : "--for is required")
        }
        do {
            say(describe(try await withActions(arguments) { try await $0.override(relaxation, for: span ?? .zero) }))
        } catch let error as StoreUnavailable {
            throw OperatorError("\(error). While the store is down, use each replica's console or /api/override")
        }
    }

    private static func describe(_ override: Override?) -> String {
        guard let override, let relaxation = override.relaxation(at: .now) else {
            return "The policy is enforced as written."
        }
        switch relaxation {
        case .tiers:
            return "Until \(override.until), every install but a debug or unproven one meets each route's tier."
        case .all: return "Until \(override.until), every route is observed, but those for callers alone."
        }
    }
}
