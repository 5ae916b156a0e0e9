import Primitives

/// How a restore is noticed. The database counts its durable commits, and the lock file beside it repeats the count.
/// A backup is behind that file, and a copy of that file was changed later than it says.
extension Database {
    private struct Tally {
        /// Tells one database from another.
        let name: String
        let commits: Int
    }

    private static let noteSize: Int = 64
    /// How long noting a commit may take, in milliseconds.
    private static let noteDelay: Int = 500

    /// In the transaction that opens the store. Gives the time of the last restore. `isCopy` is known otherwise.
    func checkForRestore(isNew: Bool, isCopy: Bool, at now: Timestamp) throws -> Timestamp {
        let stored = try tally()
        if stored == nil { try change("INSERT INTO witness VALUES (?, 0, 0)", Bytes.random(9).base64URL) }
        if !isNew, isCopy || !continues(stored) { try change("UPDATE witness SET restored = ?", now) }
        try countCommit()
        return Timestamp(milliseconds: try query("SELECT restored FROM witness") { $0.int(0) ?? 0 }.first ?? 0)
    }

    private func continues(_ stored: Tally?) -> Bool {
        let note = lockFile?.head(Self.noteSize)
        let words = note?.bytes.text.trimmed.pieces(" ") ?? []
        // Neither has a count until a release that keeps one has opened the store.
        guard let stored else { return words.count < 3 }
        guard let note, words.count == 3, words[0] == stored.name, let commits = Int(words[1]),
            let written = words[2].slice.decimal
        else { return false }
        // A crash may have come between a commit and its note.
        let isCurrent = commits == stored.commits || commits == stored.commits - 1
        return isCurrent && note.changedAt.milliseconds - written <= Self.noteDelay
    }

    private func tally() throws -> Tally? {
        try query("SELECT name, commits FROM witness") { Tally(name: $0.bytes(0).text, commits: $0.int(1) ?? 0) }.first
    }

    func countCommit() throws { try change("UPDATE witness SET commits = commits + 1") }

    /// After the commit, and still in this process's turn. If it fails, the next start assumes a restore.
    func noteCommit() {
        guard let lockFile, let tally = try? tally() else { return }
        let note = "\(tally.name) \(tally.commits) \(Timestamp.now.milliseconds)".bytes
        _ = lockFile.overwriteHead(with: note + Bytes(repeating: 32, count: max(0, Self.noteSize - note.count)))
    }
}
