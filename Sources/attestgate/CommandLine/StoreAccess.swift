import Gateway
import Net
import Operations
import Policy
import Primitives
import Server

/// How a command reaches the store.
extension Command {
    /// How much of the policy a command rests on. The variables and secrets of the rest may be absent.
    enum PolicyNeed { case store, routes, all }

    /// Opens the policy's store, beside any running gateway.
    static func withInstalls<Value: Sendable>(
        _ arguments: Arguments, creating: Bool = false, needing need: PolicyNeed = .store,
        _ work: @escaping @Sendable (InstallService) async throws -> Value
    ) async throws -> Value {
        let path = try arguments.required("policy")
        // Importing and marking devices rest on the apps' own settings.
        let policy =
            need == .all || creating || arguments.has("device")
            ? try Policy(path: path) : try PolicyReader().policyForCommand(at: path, needsRoutes: need == .routes)
        let loop = try EventLoop()
        let source = try StoreSource(policy.store, role: .tool(creating: creating)) { .now }
        return try await loop.run {
            try await source.withStore(on: loop) {
                try await work(InstallService(store: $0, policy: policy, on: loop) { .now })
            }
        }
    }

    /// Opens the policy's store for changes in the name of the system's user. Their log lines go to standard error.
    static func withActions<Value: Sendable>(
        _ arguments: Arguments, _ work: @escaping @Sendable (SupportActions) async throws -> Value
    ) async throws -> Value {
        try await withInstalls(arguments) { try await audited(arguments, on: $0, work) }
    }

    static func audited<Value>(
        _ arguments: Arguments, on installs: InstallService, _ work: (SupportActions) async throws -> Value
    ) async throws -> Value {
        let named = ["ATTESTGATE_ACTOR", "SUDO_USER", "USER"].compactMap(environmentVariable).first { !$0.isEmpty }
        var author = try AuditEntry.Author(
            name: "\((named ?? systemUserName())?.clipped() ?? "unknown") (command)", reason: arguments["reason"])
        author.isCommand = true
        let log = try Log { try? File.standardError.write($0) }
        let result: Result<Value, any Error>
        do { result = .success(try await work(SupportActions(on: installs, by: author, log: log))) } catch {
            result = .failure(error)
        }
        await log.flush(on: installs.loop)
        return try result.get()
    }
}
