import Gateway
import Operations
import Primitives

/// The commands that answer "what happened?".
extension Command {
    static let search: Command = Command(
        name: "search", operands: ["ID"],
        summary: "Find a user, an install, a request, an address or an attestation key, with the recent refusals",
        options: [.policy, .json]
    ) { arguments in
        let query = arguments.operands[0].trimmed
        let found = try await withInstalls(arguments) { try await SupportSearch(in: $0).all(matching: query) }
        let sections = sections(of: found).filter { !$0.rows.isEmpty }
        guard !sections.isEmpty else {
            throw OperatorError(
                "no user, install or recent refusal has this id. A user is known only once your API has named them in "
                    + "X-Attest-User, so try the refusal's request id. Without `admin`, or under a flood, only the log has every refusal"
            )
        }
        say(
            arguments.has("json")
                ? found.serialized
                : sections.map { "\($0.title)\n\(table($0.rows, indent: "  "))" }.joined(separator: "\n\n"))
    }

    static let audit: Command = Command(
        name: "audit", summary: "List the changes that operators have made, newest first",
        options: [.policy, Option("limit", "COUNT", "How many (default 200)"), .json]
    ) { arguments in
        let limit = try arguments.number("limit", in: 1...AuditLog.capacity) ?? 200
        let entries = try await withInstalls(arguments) {
            try await AuditLog(store: $0.store).entries(limit: limit, skipping: 0)
        }
        let columns = ["time", "actor", "action", "target", "detail", "reason"]
        say(
            arguments.has("json")
                ? JSON.of(["entries": entries]).serialized
                : table([columns.map { $0.uppercased() }] + cells(columns, of: entries)))
    }

    private static func cells(_ columns: [String], of rows: [JSON]) -> [[String]] {
        rows.map { row in columns.map { row[$0].plain } }
    }

    private static func headed(_ rows: [[String]], _ headings: String...) -> [[String]] {
        rows.isEmpty ? [] : [headings] + rows
    }

    private static func sections(of found: JSON) -> [(title: String, rows: [[String]])] {
        let user = found["user"]
        let installs = (user["installs"].array ?? []).map { row in
            cells(["id", "platform", "tier", "app_version", "last_seen"], of: [row])[0]
                + [row["revoked_at"] == .null ? "" : "revoked"]
        }
        let groups = found["groups"].array ?? []
        let refusals = groups.map { row -> [String] in
            let verb = row["outcome"].string == "refused" ? "refused" : "observed"
            return [row["time"].plain, row["request_id"].plain, verb]
                + cells(["path", "code", "install", "count", "addresses"], of: [row])[0]
                + [row["detail"].plain + (row["note"].string.map { " (\($0))" } ?? "")]
        }
        var cures: [[String]] = []
        for row in groups.map({ ["\($0["code"].plain): \($0["reason"].plain)", $0["cure"].plain] })
        where !cures.contains(row) {
            cures.append(row)
        }
        let reports = cells(["at", "reason"], of: (user["unavailable"].array ?? []).suffix(10).reversed())
        let users = cells(["id", "last_seen"], of: found["install"]["users"].array ?? [])
        return [
            ("User", user.scalars.rows),
            ("The user's installs", headed(installs, "ID", "PLATFORM", "TIER", "VERSION", "LAST SEEN")),
            ("Times that the app had no evidence", reports), ("Install", found["install"].scalars.rows),
            ("The install's users", headed(users, "ID", "LAST SEEN")),
            (
                "Findings",
                cells(
                    ["id", "signal"], of: found["install"]["findings"].array ?? found["link"]["findings"].array ?? [])
            ),
            ("Key or network", found["link"].scalars.rows),
            ("Its blocks", cells(["id", "since", "until"], of: found["link"]["blocks"].array ?? [])),
            (
                "Its newest installs",
                cells(["id", "platform", "tier", "enrolled_at", "user"], of: found["link"]["installs"].array ?? [])
            ),

            ("Why not a higher tier", cells(["tier", "why"], of: found["install"]["missed_tiers"].array ?? [])),
            (
                "Recent refusals",
                headed(refusals, "TIME", "REQUEST", "OUTCOME", "PATH", "CODE", "INSTALL", "COUNT", "FROM", "DETAIL")
            ),
            ("What to do", cures),
        ]
    }
}
