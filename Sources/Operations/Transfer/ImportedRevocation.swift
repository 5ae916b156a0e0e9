import Primitives

extension ImportRecord {
    private static let activeStatuses: [String] =
        ImportColumn.activeWords + ["ok", "good", "attested", "registered", "enrolled"]

    /// When the key was revoked, if any column says that it was; `now` if none says when.
    func revocation(at now: Timestamp) throws(Malformed) -> Timestamp? {
        var times: [Timestamp] = []
        for cell in cells where !cell.isNull {
            if let time = try Self.revocation(in: cell, at: now) { times.append(time) }
        }
        if times.isEmpty, let detail = self[.revocationDetail].first(where: { $0.flag != false && !$0.isZeroTime }) {
            throw detail.unreadable(
                expected: "nothing, for a key that is not revoked,",
                fix: "say so in a column named revoked if the key is banned, or else leave this column out")
        }
        return times.min()
    }

    private static func revocation(in cell: ImportCell, at now: Timestamp) throws(Malformed) -> Timestamp? {
        switch cell.column {
        case .revoked:
            if let flag = cell.flag { return flag ? now : nil }
            if cell.isZeroTime { return nil }
            // Some tables put the first or the last day in place of no time, and a revocation is for good.
            if let time = cell.time, (1971..<9999).contains(time.year) { return time }
            throw cell.unreadable(
                expected: "true, false or a time such as 2026-01-02 03:04:05",
                fix: "write one of those, or nothing for a key that is not revoked")
        case .active:
            if let flag = cell.flag { return flag ? nil : now }
            throw cell.unreadable(expected: "true or false", fix: "write one of those, or leave this column out")
        case .status:
            if ImportColumn.banWords.contains(cell.text.lowercased()) { return now }
            if activeStatuses.contains(cell.text.lowercased()) { return nil }
            throw cell.unreadable(expected: "active or revoked", fix: "write one of those, or leave this column out")
        default:
            return nil
        }
    }
}
