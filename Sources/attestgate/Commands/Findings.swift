import Abuse
import Gateway
import Operations
import Primitives

/// The commands that show abuse and stop it.
extension Command {
    static let abuse: [Command] = [
        Command(
            name: "findings", operands: ["[ID]"], summary: "List the open findings, largest first, or show one",
            options: [.policy, Option("limit", "COUNT", "How many (default 100)"), .json], run: showFindings),
        Command(
            name: "dismiss", operands: ["ID"], summary: "Say that a finding was honest, which lifts its signal",
            options: [.policy, Option("for", "TIME", "How long its link stays quiet (default 7d)"), .reason]
        ) { arguments in
            let quiet = try arguments.parsed("for", "a time such as 30d") { TimeSpan($0) } ?? SupportActions.usualQuiet
            let id = arguments.operands[0]
            guard let finding = try await withActions(arguments, { try await $0.dismiss(id, for: quiet) }) else {
                throw unknownFinding(id)
            }
            say(
                "Lifted \(finding.signal.rawValue) from \(counted(finding.members.count, "install")). The link is quiet for \(quiet)."
            )
        },
        Command(
            name: "block", operands: ["[KIND]", "VALUE"],
            summary: "Refuse the installs that enrolled under an attestation key or from a network",
            options: [
                .policy,
                Option("since", "TIME", "Spare those that enrolled before this time, date, or span such as 2h"),
                Option("for", "TIME", "How long (default: 30d for a network, until lifted for a key)"),
                Option("dry-run", nil, "Only say whom it would refuse"), .reason, .json,
            ], run: block),
        Command(name: "unblock", operands: ["ID"], summary: "Lift a block", options: [.policy, .reason]) { arguments in
            let id = arguments.operands[0]
            guard try await withActions(arguments, { try await $0.unblock(id) }) else {
                throw OperatorError("no block has the id \(id.clipped(to: 64)); `attestgate blocks` shows the ids")
            }
            say("Lifted the block \(id).")
        },
        Command(name: "blocks", summary: "List the blocks in force", options: [.policy, .json]) { arguments in
            let blocks = try await withInstalls(arguments) { installs in
                try await installs.abuse.state.follow(installs.store)
                return installs.abuse.state.blocks.map(\.json)
            }
            guard !arguments.has("json") else { return say(JSON.of(["blocks": blocks]).serialized) }
            say(
                blocks.isEmpty
                    ? "No block is in force." : listed(blocks, "id", "kind", "value", "since", "until", "actor"))
        },
    ]

    private static func unknownFinding(_ id: String) -> OperatorError {
        OperatorError("no open finding has the id \(id.clipped(to: 64)); `attestgate findings` shows the ids")
    }

    private static func listed(_ rows: [JSON], _ columns: String...) -> String {
        table(
            [columns.map { $0.uppercased().replacing("_", with: " ") }]
                + rows.map { row in columns.map { row[$0].plain } })
    }

    @Sendable private static func showFindings(_ arguments: Arguments) async throws {
        if let id = arguments.operands.first { return try await showFinding(id, arguments) }
        let limit = try arguments.number("limit", in: 1...FindingReports.largestPage) ?? 100
        let (list, isOn) = try await withInstalls(arguments) {
            (try await FindingReports(in: $0).list(limit: limit, skipping: 0), !$0.policy.signals.enabled.isEmpty)
        }
        guard !arguments.has("json") else { return say(list.serialized) }
        let rows = (list["findings"].array ?? []).map { finding in
            var row = finding
            row["link"] = finding["link"]["value"]
            return row
        }
        guard !rows.isEmpty else { return say(isOn ? "No finding is open." : "The policy turns signals off.") }
        say(listed(rows, "id", "signal", "installs", "users", "requests", "first_seen", "last_seen", "link"))
        if let total = list["total"].int, total > rows.count {
            say("\(total - rows.count) smaller ones are not shown.")
        }
    }

    private static func showFinding(_ id: String, _ arguments: Arguments) async throws {
        guard var finding = try await withInstalls(arguments, { try await FindingReports(in: $0).finding(id) }) else {
            throw unknownFinding(id)
        }
        guard !arguments.has("json") else { return say(finding.serialized) }
        finding[finding["link"]["kind"].plain] = finding["link"]["value"]
        finding["cursor"] = .null
        say(table(finding.scalars.rows))
        for (name, title) in [("networks", "Networks"), ("models", "Models"), ("top_users", "Users")] {
            if let rows = finding[name].array, !rows.isEmpty { say("\n\(title)\n" + listed(rows, "installs", "value")) }
        }
        let members = finding["members"].array ?? []
        say("\nThe newest installs\n" + listed(members, "id", "platform", "tier", "enrolled_at", "network", "user"))
    }

    @Sendable private static func block(_ arguments: Arguments) async throws {
        let order = try BlockOrder(
            kind: arguments.operands.dropLast().first, value: arguments.operands.last ?? "",
            for: arguments.parsed("for", "a time such as 30d") { TimeSpan($0) }, since: arguments["since"], at: .now)
        let isPreview = arguments.has("dry-run")
        let block = try await withActions(arguments) { try await $0.block(order, isPreview: isPreview) }
        guard !arguments.has("json") else { return say(block.serialized) }
        let subject = isPreview ? "It would refuse" : "The block \(block["id"].plain) refuses"
        say(
            "\(subject) \(counted(block["installs"].int ?? 0, "install")) of \(block["value"].plain), and every new one "
                + (block["until"].string.map { "until \($0)." } ?? "until it is lifted."))
        say(
            "\(block["unsuspected"].plain) of them have no signal, and about \(block["usual_per_day"].plain) a day "
                + "have enrolled there without one. It spares \(block["spared"].plain) that enrolled earlier.")
        for text in block["uncounted"].strings { say(text) }
    }
}
