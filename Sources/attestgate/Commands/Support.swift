import Gateway
import Net
import Operations
import Policy
import Primitives

extension Command.Option {
    static let reason: Command.Option = Command.Option("reason", "TEXT", "Why, for the audit log")
}

/// The commands that change one install or user.
extension Command {
    static let installActions: [Command] =
        revocations + [
            Command(
                name: "installs allow", operands: ["ID"], summary: "Give an install at least some tier, for a time",
                options: exceptionOptions
            ) { arguments in
                let id = arguments.operands[0]
                let (tier, span) = try exceptionTerms(arguments)
                guard let made = try await withActions(arguments, { try await $0.allow(id, tier: tier, for: span) })
                else {
                    throw unknownInstall(id)
                }
                say(
                    span == .zero
                        ? "\(id) has no exception of its own."
                        : "Until \(made.until), \(id) has at least the tier \(made.tier).")
            }
        ]

    private static let exceptionOptions: [Option] = [
        .policy, Option("tier", "NAME", "The least tier"),
        Option("for", "TIME", "How long, such as 30d. 0s ends an exception"), .reason,
    ]

    private static func exceptionTerms(_ arguments: Arguments) throws -> (tier: String, span: TimeSpan) {
        let tier = try arguments.required("tier")
        guard let span = try arguments.parsed("for", "a time such as 30d", { TimeSpan($0) }) else {
            throw UsageError("--for is required")
        }
        return (tier, span)
    }

    static let userActions: [Command] = [
        Command(
            name: "users allow", operands: ["ID"],
            summary: "Give a user's installs, also later ones, at least some tier",
            options: exceptionOptions
        ) { arguments in
            let user = arguments.operands[0]
            let (tier, span) = try exceptionTerms(arguments)
            let (made, count) = try await withActions(arguments) {
                try await $0.allow(user: user, tier: tier, for: span)
            }
            let who = "\(user), the latest user of \(counted(count, "install")),"
            say(
                span == .zero
                    ? "\(who) has no exception." : "Until \(made.until), \(who) has at least the tier \(made.tier).")
        },
        Command(
            name: "users ban", operands: ["ID"], summary: "Refuse a user's installs, and any that they use later",
            options: [.policy, .reason]
        ) { arguments in
            let user = arguments.operands[0]
            let (count, isKnown) = try await withInstalls(arguments) { installs in
                (
                    try await audited(arguments, on: installs) { try await $0.ban(user) },
                    try await installs.knows(user: user)
                )
            }
            say(
                isKnown
                    ? "Banned \(user), the latest user of \(counted(count, "install"))."
                    : "Nobody is refused: the user \(user) is unknown, and has never been seen on an install.\n"
                        + "The ban waits for that exact id. If it is mistyped, lift it with `attestgate users unban`.")
        },
        Command(name: "users bans", summary: "List the banned users", options: [.policy, .json]) { arguments in
            let bans = try await withInstalls(arguments) { installs in
                var (bans, cursor) = try await installs.bannedUsers(after: nil)
                while cursor != nil {
                    let page = try await installs.bannedUsers(after: cursor)
                    bans += page.bans
                    cursor = page.cursor
                }
                return bans.sorted { $0["banned_at"].plain > $1["banned_at"].plain }
            }
            guard !arguments.has("json") else { return say(JSON.of(["bans": bans]).serialized) }
            let rows = bans.map { [$0["banned_at"].plain, $0["user"].string ?? "(digest \($0["user_digest"].plain))"] }
            say(rows.isEmpty ? "No user is banned." : table([["SINCE", "USER"]] + rows))
        },
        Command(name: "users unban", operands: ["ID"], summary: "Lift a user's ban", options: [.policy, .reason]) {
            arguments in
            let user = arguments.operands[0]
            say(
                try await withActions(arguments) { try await $0.unban(user) }
                    ? "Unbanned \(user)." : "\(user) was not banned.")
        },
    ]
}
