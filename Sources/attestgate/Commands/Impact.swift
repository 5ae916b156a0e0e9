import Gateway
import Operations
import Policy
import Primitives
import Server
import Telemetry

extension Command {
    static let impact: Command = Command(
        name: "impact", summary: "Show whom each route refuses, or would if it were enforced, across the fleet",
        options: [
            .policy, Option("hours", "COUNT", "How far to look back (default 24, at most 720)"),
            Option("route", "NAME", "Only this route, with every model that it refuses; may be repeated"),
            Option(
                "candidate", "FILE", "Also show the candidate that the gateways run with, and hold it to the limits"),
            Option(
                "max-installs", "SHARE",
                "Fail unless each route is known to lock out at most this share of installs, such as 1%"),
            Option("max-others", "SHARE", "The same for the share of its other clients that it refuses"), .json,
        ]
    ) { arguments in
        let hours = try arguments.number("hours", in: 1...StatsArchive.longestWindow) ?? 24
        let (maxInstalls, maxOthers) = try (limit("max-installs", arguments), limit("max-others", arguments))
        let candidate = try arguments["candidate"].map { try Policy(path: $0) }
        // No limit can be known to hold for a policy that was read in part.
        let need: PolicyNeed = candidate == nil && maxInstalls == nil && maxOthers == nil ? .routes : .all
        let (report, gate) = try await withInstalls(arguments, needing: need) { installs in
            if installs.policy.digest.isEmpty {
                complain("warning: a variable or secret of the policy is absent, so more may be listed as not judged")
            } else if installs.policy.admin == nil {
                throw OperatorError("gateways keep figures only when the policy has `admin`; add it")
            }
            let report = ImpactReport(
                of: installs.policy, candidate: candidate, hours: hours, routes: arguments.all("route"))
            if let route = report.unknownRoute {
                let names = installs.policy.routes.all.map(\.name).joined(separator: ", ").clipped()
                throw OperatorError("the policy has no route named \(route); it has \(names)")
            }
            return try await report.read(from: installs.store, at: .now)
        }
        let open = gate.notJudged.isEmpty ? [] : ["", "Not judged:"] + gate.notJudged.map { "  " + $0 }
        say(
            arguments.has("json")
                ? report.serialized
                : ([text(ofImpact: report, names: arguments.has("route") ? .max : 5)] + open).joined(separator: "\n"))
        let breaches = gate.breaches(maxInstalls: maxInstalls, maxOthers: maxOthers)
        for breach in breaches { complain(breach) }
        if !breaches.isEmpty { throw Failed() }
    }

    /// In percent.
    private static func limit(_ option: String, _ arguments: Arguments) throws -> Double? {
        try arguments.parsed(option, "a share from 0% to 100%", \.percentage)
    }

    /// `names` is how many models, systems and so on to name for each route.
    private static func text(ofImpact report: JSON, names: Int) -> String {
        let rows = (report["routes"].array ?? []) + (report["endpoints"].array ?? [])
        let blocks = rows.map { row -> String in
            let isPublic = row["proof"].string == "none" && row["is_limited"] == .null
            let mode = isPublic ? "public" : row["mode"].string ?? "always enforced"
            guard row["requests"].int ?? 0 > 0 else { return "\(row["route"].plain) (\(mode)): no traffic" }
            let verb = row["mode"].string ?? "enforce" == "enforce" || isPublic ? "refuses" : "would refuse"
            let candidate =
                row["candidate"]["requests"].int ?? 0 > 0
                ? lines("  the candidate would refuse", row["candidate"], names) : []
            let unchecked = row["candidate"]["requests_unchecked"].int ?? 0
            let open = unchecked > 0 ? ["  the candidate could not judge \(counted(unchecked, "request"))"] : []
            return (lines("\(row["route"].plain) (\(mode)) \(verb)", row, names) + candidate + open).joined(
                separator: "\n")
        }
        return (["The fleet since \(report["since"].plain)"] + blocks).joined(separator: "\n\n")
    }

    private static func lines(_ lead: String, _ row: JSON, _ names: Int) -> [String] {
        let shares = [("installs", "install"), ("others", "other client"), ("requests", "request")]
            .filter { row[$0.0].int ?? 0 > 0 }
            .map { "\(percent(row, $0.0 + "_refused", of: $0.0)) of \(counted(row[$0.0].int ?? 0, $0.1))" }
        let lockedOut =
            row["installs_locked_out"] == row["installs_refused"]
            ? []
            : [
                "    \(percent(row, "installs_locked_out", of: "installs")) of the installs stay locked out; the rest recover"
            ]
        let reasons = (row["reasons"].array ?? []).prefix(names).flatMap {
            [
                "    \(counted($0["clients"].int ?? 0, "client"))  \($0["code"].plain): \($0["reason"].plain)"
                    + ($0["subreason"].string.map { " (\($0))" } ?? ""),
                "      \($0["cure"].plain)",
            ]
        }
        return [lead + " " + shares.joined(separator: ", ")] + lockedOut + reasons + breakdowns(of: row, names)
    }

    private static func breakdowns(of route: JSON, _ names: Int) -> [String] {
        let kinds = [("apps", "app"), ("models", "model"), ("os_versions", "system"), ("user_agents", "no token")]
        let rows = kinds.flatMap { member, title -> [[String]] in
            let refused = (route[member].array ?? []).filter { $0["clients_refused"].int ?? 0 > 0 }
            // As for browsers, which have no model.
            guard route[member].array?.map({ $0["name"].string }) != [DeviceLabel.unknown] else { return [] }
            let named = refused.prefix(names).map { row -> [String] in
                let lockedOut = row["clients_locked_out"]
                return [
                    title, row["name"].plain, "\(row["clients_refused"].plain) of \(row["clients"].plain) refused",
                    lockedOut == row["clients_refused"] ? "" : "\(lockedOut.plain) locked out",
                ]
            }
            return named + (refused.count > names ? [[title, "\(refused.count - names) more, with --route"]] : [])
        }
        return rows.isEmpty ? [] : [table(rows, indent: "    ")]
    }
}

private func percent(_ row: JSON, _ part: String, of whole: String) -> String {
    ImpactGate.percent(100 * Double(row[part].int ?? 0) / Double(max(1, row[whole].int ?? 0)))
}
