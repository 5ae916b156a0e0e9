import Gateway
import HTTP
import Net
import Operations
import Policy
import Primitives
import Server

extension Command {
    static let installs: [Command] = management + installActions + transfer

    private static let management: [Command] = [
        Command(
            name: "installs list", summary: "List installs with their tiers",
            options: [
                .policy, Option("app", "NAME", "Only this app's"),
                Option(
                    "where", "NAME=VALUE",
                    "Only those with this platform, tier, app_version, model, os_version, state or fact; may be repeated"
                ),
                Option("user", "ID", "Show this user's history instead"), .json,
            ], run: listInstalls),
        Command(
            name: "installs show", operands: ["ID"], summary: "Show all that is known of one install",
            options: [.policy, .json]
        ) { arguments in
            let details = try await withInstalls(arguments) { try await $0.details(of: arguments.operands[0]) }
            guard let details else { throw unknownInstall(arguments.operands[0]) }
            say(arguments.has("json") ? details.json.serialized : text(of: details))
        },
        Command(
            name: "installs delete", operands: ["[ID]"],
            summary: "Forget an install, which may then enrol again, or a user's history",
            options: [.policy, Option("user", "ID", "Delete this user's history; the installs stay"), .reason]
        ) { arguments in
            switch (arguments.operands.first, arguments["user"]) {
            case (let id?, nil):
                guard try await withActions(arguments, { try await $0.delete(id) }) else { throw unknownInstall(id) }
                say("Deleted \(id).")
            case (nil, let user?):
                let ids = try await withInstalls(arguments) { try await $0.installIDs(of: user) }
                guard try await withActions(arguments, { try await $0.forget(user: user) }) else {
                    throw OperatorError("no history is stored for \(user)")
                }
                say("Deleted the history of \(user).")
                if !ids.isEmpty {
                    say("These installs stay, and no longer name the user:\n" + ids.joined(separator: "\n"))
                }
            default: throw UsageError("give an install's ID or --user")
            }
        },
    ]

    static func unknownInstall(_ id: String) -> OperatorError {
        // An id looks like a key, and anything else that does may be one.
        let shown = id.base64Decoded?.count == 32 ? id : id.redacted
        return OperatorError("no install has the id \(shown); `attestgate installs list` shows the ids")
    }

    private static func text(of details: InstallDetails) -> String {
        let sections: [(String, [[String]])] = [
            ("Facts", details.summary.facts.json.rows),
            ("Why not a higher tier", details.missedTiers.map { [$0.name, $0.why] }),
            ("Observed conditions that it would fail", details.unmetObserved.map { [$0] }),
            ("Users", details.summary.record.install.users.map { [$0.id, "last seen \($0.lastSeen)"] }),
        ]
        return
            ([table(details.json.scalars.rows)]
            + sections.filter { !$1.isEmpty }.map { "\($0)\n\(table($1, indent: "  "))" })
            .joined(separator: "\n\n")
    }

    private static func filter(of arguments: Arguments) throws -> InstallFilter {
        var values: [String: String] = [:]
        values["app"] = arguments["app"]
        for condition in arguments.all("where") {
            guard let (given, value) = condition.cut(at: "=") else { throw UsageError("--where takes NAME=VALUE") }
            let name = given.trimmed.lowercased().replacing("-", with: "_")
            guard InstallFilter.names.contains(name) else {
                throw UsageError(
                    "--where takes one of \(InstallFilter.names.joined(separator: ", ")), not \(name.redacted)")
            }
            guard values.updateValue(value, forKey: name) == nil else { throw UsageError("\(name) is given twice") }
        }
        guard !arguments.has("user") || !arguments.has("where") else { throw UsageError("--user takes no --where") }
        return try InstallFilter { values[$0] }
    }

    @Sendable private static func listInstalls(_ arguments: Arguments) async throws {
        let isJSON = arguments.has("json")
        let filter = try filter(of: arguments)
        try await withInstalls(arguments) { installs in
            if let user = arguments["user"] {
                guard let history = try await SupportSearch(in: installs).user(user) else {
                    throw OperatorError("no history is stored for \(user)")
                }
                let rows = (history["installs"].array ?? []).map { [$0["id"].plain, "since " + $0["since"].plain] }
                let reports = (history["unavailable"].array ?? []).map {
                    ["unavailable: " + $0["reason"].plain, "at " + $0["at"].plain]
                }
                let ban = history["banned_at"].string.map { [["banned", "since " + $0]] } ?? []
                return say(isJSON ? history.serialized : table(ban + rows + reports))
            }
            // An app that has left the policy may still have installs, so this is no error.
            if let app = arguments["app"], case let names = installs.policy.apps.map(\.name), !names.contains(app) {
                complain("warning: the policy has no app named \(app); it has \(names.joined(separator: ", "))")
            }
            let columns = [
                ("id", 45), ("app", 14), ("platform", 10), ("tier", 12), ("last_seen", 26), ("revoked_at", 26),
                ("os_version", 12), ("model", 0),
            ]
            func line(of row: JSON) -> String {
                var cells = columns.map { (text: row[$0].plain, width: $1) }
                while cells.last?.text.isEmpty == true { cells.removeLast() }
                return cells.dropLast().map { ($0.text + " ").padded(to: $0.width) }.joined() + (cells.last?.text ?? "")
            }
            if !isJSON { say(columns.map { $0.uppercased().padded(to: $1) }.joined()) }
            _ = try await installs.eachPage { records in
                let lines = try await installs.summaries(of: records, where: filter).map {
                    isJSON ? $0.fullJSON.serialized : line(of: $0.json)
                }
                if !lines.isEmpty { try File.standardOutput.write(lines.joined(separator: "\n") + "\n") }
            }
        }
    }
}
