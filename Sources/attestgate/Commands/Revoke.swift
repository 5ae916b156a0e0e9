import Operations
import Primitives

/// The commands that revoke installs and lift that, one by one or as a list.
extension Command {
    static let revocations: [Command] = [
        Command(
            name: "installs revoke", operands: ["[ID...]"], summary: "Refuse installs on every replica",
            options: [
                .policy, Option("from", "FILE", "Take a list of ids from a file, or with - from standard input"),
                column,
                Option("device", nil, "Also mark each device at its vendor, so that a reinstall is refused"), dryRun,
                .reason,
            ], run: revoke),
        Command(
            name: "installs unrevoke", operands: ["[ID...]"], summary: "Lift revocations, and their devices' marks",
            options: [
                .policy, Option("from", "FILE", "Undo this list. What was revoked apart from it stays so"), column,
                dryRun,
                .reason,
            ], run: unrevoke),
    ]

    private static let column: Option = Option("column", "NAME", "The file's column of ids, by its name or number")
    private static let dryRun: Option = Option("dry-run", nil, "Change nothing, and say what would be done")

    /// Nil without `--from`. Its faults have been told.
    private static func list(_ arguments: Arguments) throws -> InstallIDList? {
        guard let path = arguments["from"] else {
            guard !arguments.operands.isEmpty else { throw UsageError("ID is missing") }
            guard !arguments.has("column") else { throw UsageError("--column needs --from") }
            return nil
        }
        let text = try File.readDecoded(path == "-" ? "/dev/stdin" : path, limit: 64 << 20)
        let list: InstallIDList
        do { list = try InstallIDList(text: text, column: arguments["column"]) } catch {
            throw OperatorError("nothing was changed: \(error)")
        }
        for fault in list.faults { complain("line \(fault.line): \(fault.problem)") }
        guard !list.ids.isEmpty || !arguments.operands.isEmpty else {
            throw OperatorError("the file holds no install id; give one to a line, or a table as CSV or JSON")
        }
        return list
    }

    @Sendable private static func revoke(_ arguments: Arguments) async throws {
        let list = try list(arguments)
        let (named, listed) = (arguments.operands, list?.ids ?? [])
        let (marks, isDryRun) = (arguments.has("device"), arguments.has("dry-run"))
        let results = try await withActions(arguments) { actions in
            guard !isDryRun else {
                return try await actions.revoke(list: named + listed, markingDevices: marks, isDryRun: true)
            }
            var results = named.isEmpty ? [] : try await actions.revoke(named, markingDevices: marks)
            if !listed.isEmpty { results += try await actions.revoke(list: listed, markingDevices: marks) }
            return results
        }
        for (id, result) in zip(named + listed, results) {
            let done = "\(isDryRun ? "Would revoke" : "Revoked") \(id)."
            switch result {
            case .unknown: complain("attestgate: \(unknownInstall(id))")
            case .revoked: say(done)
            case .marking: say(done + " A running gateway will mark its device.")
            case .awaitingContact: say(done + " Its device will be marked at its next contact.")
            case .cannotMark: say(done + " Its device cannot be marked: set `device_check` or `device_recall`.")
            }
        }
        if results.contains(.unknown) || results.contains(.cannotMark) || list?.faults.isEmpty == false {
            throw Failed()
        }
    }

    @Sendable private static func unrevoke(_ arguments: Arguments) async throws {
        let list = try list(arguments)
        let (named, listed) = (arguments.operands, list?.ids ?? [])
        let isDryRun = arguments.has("dry-run")
        let results = try await withInstalls(arguments) { installs in
            try await audited(arguments, on: installs) { actions in
                var results: [SupportActions.Undone] = []
                for id in named {
                    let isKnown =
                        isDryRun
                        ? try await SupportSearch(in: installs).install(id) != nil : try await actions.unrevoke(id)
                    results.append(isKnown ? .unrevoked : .unknown)
                }
                if !listed.isEmpty { results += try await actions.unrevoke(list: listed, isDryRun: isDryRun) }
                return results
            }
        }
        for (id, result) in zip(named + listed, results) {
            switch result {
            case .unknown: complain("attestgate: \(unknownInstall(id))")
            case .unrevoked: say("\(isDryRun ? "Would unrevoke" : "Unrevoked") \(id).")
            case .notRevoked: say("\(id) is not revoked.")
            case .kept:
                say("\(id) stays revoked, since not only this list revoked it. `installs unrevoke ID` lifts that.")
            }
        }
        if results.contains(.unknown) || list?.faults.isEmpty == false { throw Failed() }
    }
}
