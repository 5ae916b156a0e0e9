import Gateway
import HTTP
import Net
import Policy
import Primitives

extension Command {
    static let installs: [Command] = management + transfer

    private static let management: [Command] = [
        Command(
            name: "installs list", summary: "List installs with their tiers",
            options: [
                .policy, Option("app", "NAME", "Only this app's"),
                Option("user", "ID", "Show this user's history instead"), .json,
            ], run: listInstalls),
        Command(
            name: "installs show", operands: ["ID"], summary: "Tell one install's story", options: [.policy, .json]
        ) { arguments in
            let story = try await withDesk(arguments) { try await $0.story(of: arguments.operands[0]) }
            guard let story else { throw unknownInstall(arguments.operands[0]) }
            say(arguments.has("json") ? story.serialized : told(story))
        },
        Command(
            name: "installs revoke", operands: ["ID"], summary: "Refuse an install for good, on every replica",
            options: [.policy]
        ) { arguments in
            guard try await withDesk(arguments, { try await $0.revoke(arguments.operands[0]) }) else {
                throw unknownInstall(arguments.operands[0])
            }
            say("Revoked \(arguments.operands[0]).")
        },
        Command(
            name: "installs delete", operands: ["[ID]"],
            summary: "Forget an install, which may then enrol again, or a user's history",
            options: [.policy, Option("user", "ID", "Delete this user's history; the installs stay")]
        ) { arguments in
            switch (arguments.operands.first, arguments["user"]) {
            case (let id?, nil):
                guard try await withDesk(arguments, { try await $0.delete(id) }) else { throw unknownInstall(id) }
                say("Deleted \(id).")
            case (nil, let user?):
                guard try await withDesk(arguments, { try await $0.forget(user: user) }) else {
                    throw OperatorError("no history is stored for \(user)")
                }
                say("Deleted the history of \(user).")
            default: throw UsageError("give an install's ID or --user")
            }
        },
    ]

    /// Opens the policy's store, beside any running gateway.
    static func withDesk<Value: Sendable>(
        _ arguments: Arguments, creating: Bool = false,
        _ work: @escaping @Sendable (InstallService) async throws -> Value
    ) async throws -> Value {
        let policy = try Policy(path: arguments.required("policy"))
        let loop = try EventLoop()
        let source = try StoreSource(policy.store, role: .tool(creating: creating)) { .now }
        return try await loop.run {
            let store = source.store(on: loop) { .now }
            _ = try await store.epoch()
            let value = try await work(InstallService(store: store, policy: policy, on: loop) { .now })
            await store.close()
            return value
        }
    }

    static func unknownInstall(_ id: String) -> OperatorError {
        OperatorError("no install has the id \(id); `attestgate installs list` shows the ids")
    }

    private static func told(_ story: JSON) -> String {
        let sections: [(String, [[String]])] = [
            ("Facts", story["facts"].rows),
            ("Why not a higher tier", (story["missed_tiers"].array ?? []).map { [$0["tier"].plain, $0["why"].plain] }),
            ("Observed conditions that it would fail", story["observed"].strings.map { [$0] }),
            ("Users", (story["users"].array ?? []).map { [$0["id"].plain, "last seen " + $0["last_seen"].plain] }),
        ]
        let scalars = JSON.object((story.members ?? []).filter { $0.value.array == nil && $0.value.members == nil })
        return ([table(scalars.rows)] + sections.filter { !$1.isEmpty }.map { "\($0)\n\(table($1, indent: "  "))" })
            .joined(separator: "\n\n")
    }

    @Sendable private static func listInstalls(_ arguments: Arguments) async throws {
        let isJSON = arguments.has("json")
        try await withDesk(arguments) { desk in
            if let user = arguments["user"] {
                guard let history = try await desk.history(of: user) else {
                    throw OperatorError("no history is stored for \(user)")
                }
                let installs = (history["installs"].array ?? []).map { [$0["id"].plain, "since " + $0["since"].plain] }
                let reports = (history["unavailable"].array ?? []).map {
                    ["unavailable: " + $0["reason"].plain, "at " + $0["at"].plain]
                }
                return say(isJSON ? history.serialized : table(installs + reports))
            }
            // An app that has left the policy may still have installs, so this is no error.
            if let app = arguments["app"], !desk.appNames.contains(app) {
                complain("warning: the policy has no app named \(app); it has \(desk.appNames.joined(separator: ", "))")
            }
            let columns = [
                ("id", 45), ("app", 14), ("platform", 10), ("tier", 12), ("last_seen", 26), ("revoked_at", 0),
            ]
            if !isJSON { say(columns.map { $0.uppercased().padded(to: $1) }.joined()) }
            _ = try await desk.eachPage { records in
                let lines = try await desk.summaries(
                    of: records.filter { $0.install.app == arguments["app"] ?? $0.install.app }
                ).map { row in
                    isJSON ? row.serialized : columns.map { (row[$0].plain + " ").padded(to: $1) }.joined().trimmed
                }
                if !lines.isEmpty { try File.standardOutput.write(lines.joined(separator: "\n") + "\n") }
            }
        }
    }
}
