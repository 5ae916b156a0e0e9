import Primitives

/// Challenges and proofs.
extension SQLiteStore {
    package func addChallenge(_ name: String, ttl: TimeSpan, drawing draws: [RateDraw]) async throws -> [TimeSpan]? {
        try await perform(.write) { [self] db, now in
            if let waits = try db.draw(draws, at: now) { return waits }
            try db.put("c:" + name, current.id.bytes, until: now + ttl)
            return nil
        }
    }

    package func consumeChallenge(_ name: String) async throws -> Bool {
        try await perform(.write) { [self] db, now in try consume(name, in: db, at: now) }
    }

    package func spendProof(_ name: String, in epoch: String?, ttl: TimeSpan) async throws -> ProofOutcome {
        try await perform(epoch == nil ? .write : .read) { [self] db, now in
            try spend(name, in: epoch, ttl: ttl, db, at: now)
        }
    }

    package func redeem(proof: String, in epoch: String?, ttl: TimeSpan, challenge: String, drawing draws: [RateDraw])
        async throws -> Redemption
    {
        try await perform(.write) { [self] db, now in
            if let waits = try db.draw(draws, at: now) { return .limited(waits) }
            let spent = try spend(proof, in: epoch, ttl: ttl, db, at: now)
            return spent == .spent ? .challenge(wasLive: try consume(challenge, in: db, at: now)) : .proof(spent)
        }
    }

    private func consume(_ challenge: String, in db: Database, at now: Timestamp) throws -> Bool {
        try db.change(
            "DELETE FROM entries WHERE name = ? AND value = ? AND expires > ?", "c:" + challenge, current.id.bytes, now)
    }

    private func spend(_ proof: String, in epoch: String?, ttl: TimeSpan, _ db: Database, at now: Timestamp) throws
        -> ProofOutcome
    {
        // Where the clock has jumped on while this waited, an earlier use may have been swept.
        guard clock.latest < now + ttl, epoch ?? current.id == current.id else { return .epochEnded }
        // Swift's hashes have 64 bits and a random key, so no client can aim at another's.
        let digest = proof.hashValue
        // Each proof pays for a look at four others, so about a quarter of the rows are expired ones.
        if digest.isMultiple(of: 64) { try db.sweepProofs(from: digest, looking: 256, at: now) }
        var isNew = try db.change(
            "INSERT INTO proofs VALUES (?1, ?2) ON CONFLICT DO UPDATE SET expires = ?2 WHERE expires <= ?3", digest,
            now + ttl, now)
        // One that is tied to no epoch must outlast a restart.
        if isNew, epoch == nil {
            isNew = try db.change(
                "INSERT INTO entries VALUES (?1, x'', ?2) ON CONFLICT DO UPDATE SET expires = ?2 WHERE expires <= ?3",
                "p:" + proof, now + ttl, now)
        }
        return isNew ? .spent : .replayed
    }
}

/// A restart ends the epoch, and with it every token that a proof could be used with. So spent proofs are
/// kept in a temporary database, which SQLite writes to a file only where it outgrows its cache.
extension Database {
    /// A container may have no other directory that it can write.
    func attachProofs(spillingBesideStore: Bool) throws {
        if spillingBesideStore { try keepTemporaryFilesBeside() }
        try execute(
            """
            ATTACH '' AS scratch;
            PRAGMA scratch.page_size = 1024; PRAGMA scratch.cache_size = -16384; PRAGMA scratch.journal_mode = MEMORY;
            CREATE TABLE scratch.proofs (digest INTEGER PRIMARY KEY, expires INTEGER NOT NULL);
            """)
    }

    /// Deletes the expired ones among some that lie together.
    func sweepProofs(from digest: Int, looking count: Int, at now: Timestamp) throws {
        try change(
            """
            DELETE FROM proofs WHERE digest IN
            (SELECT digest FROM (SELECT * FROM proofs WHERE digest >= ? ORDER BY digest LIMIT ?) WHERE expires <= ?)
            """, digest, count, now)
    }
}
