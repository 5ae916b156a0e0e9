import Primitives

/// What the name of a column in a list of installs says, in any case and with any separators.
struct ListColumnName {
    private static let installs: Set<String> = Set(
        ["install", "installation", "attestinstall", "xattestinstall"].flatMap {
            [$0, $0 + "s", $0 + "id", $0 + "ids"]
        })
    private static let verdicts: Set<String> = [
        "ban", "banned", "revoke", "block", "blocked", "keep", "action", "decision", "verdict", "status", "confirmed",
        "isbanned", "shouldban", "ischeater",
    ]
    private static let culprits: [String] = [
        "cheat", "ban", "revoke", "block", "reported", "suspect", "offend", "target", "accused", "abus", "fraud",
    ]
    private static let bystanders: [String] = [
        "reporter", "reporting", "victim", "witness", "referr", "moderator", "reviewer", "opponent", "innocent", "keep",
        "allow", "whitelist", "except", "note", "reason", "comment",
    ]

    private let plain: String

    init(_ name: String) { plain = ColumnMeanings.plain(name.clipped()) }

    func isSame(as other: String) -> Bool { !plain.isEmpty && plain == ColumnMeanings.plain(other) }

    var namesInstall: Bool { Self.installs.contains(plain) }
    var namesID: Bool { ["id", "ids", "keyid", "jkt"].contains(plain) }
    var namesVerdict: Bool { Self.verdicts.contains(plain) }
    var namesCulprit: Bool { !namesBystander && Self.culprits.contains { plain.contains($0) } }

    /// Such as `reported_by`.
    var namesBystander: Bool {
        plain.hasSuffix("by") || plain.contains("edby") || Self.bystanders.contains { plain.contains($0) }
    }
}
