import Gateway
import Operations
import Policy
import Primitives
import Server

extension Command {
    private static var meanings: String { ColumnMeanings.words.joined(separator: ", ") }

    static let transfer: [Command] = [
        Command(
            name: "installs import", operands: ["FILE"],
            summary: "Bring in keys from CSV or JSON, or an export; - is standard input",
            options: [
                .policy, Option("app", "NAME", "The keys' app, when the policy has several"),
                Option("environment", "NAME", "The keys' App Attest environment (default production)"),
                Option("column", "NAME=MEANING", "What a column means: \(meanings); may be repeated"), .reason,
            ], run: importInstalls),
        Command(
            name: "installs export", operands: ["[FILE]"],
            summary: "Write all installs, receipts, user history, bans and marks as JSON lines",
            options: [
                .policy,
                Option("format", "NAME", "jsonl, or csv for keys and counters alone (default by FILE's ending)"),
            ], run: exportInstalls),
    ]

    @Sendable private static func exportInstalls(_ arguments: Arguments) async throws {
        let path = arguments.operands.first.flatMap { $0 == "-" ? nil : $0 }
        let isCSV =
            try arguments.parsed("format", "jsonl or csv") { ["jsonl": false, "csv": true][$0] }
            ?? (path?.hasSuffix(".csv") == true)
        let count = try await withInstalls(arguments) { installs in
            let file = try path.map { try File(creating: $0, secret: true) } ?? .standardOutput
            // First, so that an export which is cut short is on record too.
            try await audited(arguments, on: installs) {
                try await $0.record(.exported, [.many(isCSV ? "keys as CSV" : "everything")], detail: file.path)
            }
            let exporter = Exporter(from: installs)
            return isCSV
                ? try await exporter.writeCSV { try file.write($0) }
                : try await exporter.writeJSONLines { try file.write($0) }
        }
        complain("Exported \(count) installs.")
    }

    @Sendable private static func importInstalls(_ arguments: Arguments) async throws {
        guard let columns = ColumnMeanings(arguments.all("column")) else {
            throw UsageError("--column takes a column's name, = and one of \(meanings)")
        }
        let file = try RereadableInput(arguments.operands[0])
        let defaults = ImportedRow.Defaults(
            app: arguments["app"],
            environment: try arguments.parsed("environment", "production or development") {
                ["production", "development"].contains($0.lowercased()) ? $0 : nil
            } ?? "production", meanings: columns)
        // A wrong policy is told before a long file is read.
        _ = try Policy(path: arguments.required("policy"))
        try survey(file, given: columns)
        let summary = try await withInstalls(arguments, creating: true) { installs in
            func audit(_ rows: String) async throws {
                try await audited(arguments, on: installs) {
                    try await $0.record(.imported, [.many(rows)], detail: file.path)
                }
            }
            let summary: Importer.Summary
            do { summary = try await importRows(of: file, with: Importer(into: installs, defaults: defaults)) } catch {
                // The rows before the fault stay.
                try? await audit("at most a part of the file")
                throw error
            }
            try await audit("\(summary.new) new rows and \(summary.known) known ones")
            return summary
        }
        tell(summary)
        if summary.bad > 0 { throw Failed() }
    }

    /// Throws if any column is ambiguous.
    private static func survey(_ file: RereadableInput, given columns: ColumnMeanings) throws {
        let doubts: [ColumnSurvey.Doubt]
        do { doubts = try ColumnSurvey.doubts(given: columns, reading: file.readFirst) } catch let fault as Malformed {
            throw OperatorError("\(file.path): \(fault)")
        }
        for doubt in doubts { complain("\(file.path):\(doubt.line): \(doubt.text.printable)") }
        guard doubts.isEmpty else { throw OperatorError("nothing was imported") }
        try file.rewind()
    }

    private static func importRows(of file: RereadableInput, with importer: Importer) async throws -> Importer.Summary {
        var progress = Progress()
        defer { progress.clear() }
        do {
            return try await importer.run(reading: file.readAgain) { event in
                switch event {
                case .progress(let rows): progress.show("\(rows) rows")
                case .badRow(let line, let fault):
                    progress.clear()
                    complain("\(file.path):\(line): \(fault.description.printable)")
                }
            }
        } catch let fault as Malformed {
            throw OperatorError("\(file.path): \(fault)")
        }
    }

    private static func tell(_ summary: Importer.Summary) {
        if !summary.ignoredColumns.isEmpty {
            let names = summary.ignoredColumns.sorted().map(\.redacted.printable)
            complain("Ignored columns: \(names.joined(separator: ", ")).")
        }
        if summary.revoked > 0 { complain("Marked as revoked: \(summary.revoked).") }
        say("Imported \(summary.new) new, \(summary.known) already known, \(summary.bad) bad.")
    }
}
