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
            Option("route", "NAME", "Only this route"),
            Option(
                "candidate", "FILE", "Also show the candidate that the gateways run with, and hold it to the limits"),
            Option(
                "max-installs", "SHARE", "Fail if a route locks out more than this share of its installs, such as 1%"),
            Option("max-others", "SHARE", "Fail if a route refuses more than this share of its other clients"), .json,
        ]
    ) { arguments in
        let hours = try arguments.number("hours", in: 1...StatsArchive.longestWindow) ?? 24
        let limits = try ImpactLimits(arguments)
        let candidate = try arguments["candidate"].map { try Policy(path: $0) }
        let report = try await withInstalls(arguments) { installs in
            guard installs.policy.admin != nil else {
                throw OperatorError("gateways keep figures only when the policy has `admin`; add it")
            }
            let route = arguments["route"]
            let report = ImpactReport(of: installs.policy, candidate: candidate, hours: hours, route: route)
            guard let json = try await report.json(from: installs.store, at: .now) else {
                let names = installs.policy.routes.all.map(\.name).joined(separator: ", ").clipped()
                throw OperatorError("the policy has no route named \(route ?? ""); it has \(names)")
            }
            return json
        }
        say(arguments.has("json") ? report.serialized : text(ofImpact: report))
        let breaches = limits.breaches(in: report)
        for breach in breaches { complain(breach) }
        if !breaches.isEmpty { throw Failed() }
    }

    private static func text(ofImpact report: JSON) -> String {
        let rows = (report["routes"].array ?? []) + (report["endpoints"].array ?? [])
        let blocks = rows.map { row -> String in
            let isPublic = row["proof"].string == "none"
            let mode = isPublic ? "public" : row["mode"].string ?? "always enforced"
            guard row["requests"].int ?? 0 > 0 else { return "\(row["route"].plain) (\(mode)): no traffic" }
            let verb = row["mode"].string ?? "enforce" == "enforce" || isPublic ? "refuses" : "would refuse"
            let candidate =
                row["candidate"]["requests"].int ?? 0 > 0 ? lines("  the candidate would refuse", row["candidate"]) : []
            return (lines("\(row["route"].plain) (\(mode)) \(verb)", row) + candidate).joined(separator: "\n")
        }
        return (["The fleet since \(report["since"].plain)"] + blocks).joined(separator: "\n\n")
    }

    private static func lines(_ lead: String, _ row: JSON) -> [String] {
        let shares = [("installs", "install"), ("others", "other client"), ("requests", "request")]
            .filter { row[$0.0].int ?? 0 > 0 }
            .map { "\(percent(share(row, $0.0 + "_refused", of: $0.0))) of \(counted(row[$0.0].int ?? 0, $0.1))" }
        let lockedOut =
            row["installs_locked_out"] == row["installs_refused"]
            ? []
            : [
                "    \(percent(share(row, "installs_locked_out", of: "installs"))) of the installs stay locked out; the rest recover"
            ]
        let reasons = (row["reasons"].array ?? []).prefix(3).flatMap {
            [
                "    \(counted($0["clients"].int ?? 0, "client"))  \($0["code"].plain): \($0["reason"].plain)",
                "      \($0["cure"].plain)",
            ]
        }
        return [lead + " " + shares.joined(separator: ", ")] + lockedOut + reasons
    }
}

/// The shares of clients above which a deployment should stop.
private struct ImpactLimits {
    /// The members that hold the part and the whole, and the limit in percent.
    private var limits: [(part: String, whole: String, words: String, most: Double)] = []

    init(_ arguments: Arguments) throws {
        for (option, part, whole, words) in [
            ("max-installs", "installs_locked_out", "installs", "installs"),
            ("max-others", "others_refused", "others", "other clients"),
        ] {
            let most = try arguments.parsed(option, "a share from 0% to 100%") { text in
                Double(text.dropLast().trimmed).flatMap { text.hasSuffix("%") && (0...100).contains($0) ? $0 : nil }
            }
            if let most { limits.append((part, whole, words, most)) }
        }
    }

    func breaches(in report: JSON) -> [String] {
        let routes = (report["routes"].array ?? []).map { route in
            (name: route["route"].plain, stats: report["candidate"] == .null ? route : route["candidate"])
        }
        // A pipeline that looks at the wrong store, or at a candidate that never ran, must not pass.
        guard limits.isEmpty || routes.contains(where: { $0.stats["requests"].int ?? 0 > 0 }) else {
            return ["no request was judged in this time, so nothing shows that the limits hold"]
        }
        let verb = report["candidate"] == .null ? "refuses" : "would, under the candidate, refuse"
        return routes.flatMap { name, stats in
            limits.compactMap { limit in
                let found = share(stats, limit.part, of: limit.whole)
                return found > limit.most
                    ? "\(name) \(verb) \(percent(found)) of its \(limit.words), which is over \(percent(limit.most))"
                    : nil
            }
        }
    }
}

/// In percent.
private func share(_ row: JSON, _ part: String, of whole: String) -> Double {
    100 * Double(row[part].int ?? 0) / Double(max(1, row[whole].int ?? 0))
}

private func percent(_ share: Double) -> String {
    let hundredths = Int((share * 100).rounded())
    return hundredths % 100 == 0 ? "\(hundredths / 100)%" : "\(Double(hundredths) / 100)%"
}
