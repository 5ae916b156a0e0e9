import Operations
import Primitives

/// The installs that a request to the admin API lists, as ids or as a file's text.
struct ListRequest {
    private static let maximumIDs: Int = 10000

    let ids: [String]
    let isDryRun: Bool
    private let faults: [InstallIDList.Fault]

    init(_ request: AdminRequest) throws {
        let column = try request.member("column", "a column's name or number") { $0.string ?? $0.int?.description }
        let text = try request.member("text", "a file's text") { $0.string }
        let list = try text.map {
            try InstallIDList(text: $0.drop { $0 == "\u{feff}" }.description.bytes, column: column)
        }
        ids =
            try list?.ids
            ?? request.required("ids", "a list of install ids") {
                $0.array?.count == $0.strings.count ? $0.strings : nil
            }
        faults = list?.faults ?? []
        isDryRun = try request.member("dry_run", "true or false") { $0.bool } ?? false
        guard ids.count <= Self.maximumIDs else {
            throw AdminProblem(400, "expected at most \(Self.maximumIDs) ids; `attestgate installs revoke` takes more")
        }
    }

    /// What revoking and undoing both answer. A dry run also shows which ids were taken for the list.
    func reply(unknown: [Bool]) -> JSON {
        .of([
            "unknown": zip(ids, unknown).filter(\.1).map { $0.0.clipped(to: 64) },
            "bad_lines": faults.prefix(100).map { JSON.of(["line": $0.line, "problem": $0.problem]) },
            "dry_run": isDryRun, "ids": isDryRun ? zip(ids, unknown).filter { !$1 }.map(\.0) : nil,
        ])
    }
}
