import Primitives

/// Challenges and proofs. Each is good only in the epoch in which its command ran.
extension RedisStore {
    package func addChallenge(_ name: String, ttl: TimeSpan, drawing draws: [RateDraw]) async throws -> [TimeSpan]? {
        let expiry = clock() + ttl
        var written: Epoch?
        // If this very write reveals a new epoch, the challenge is written again for that one.
        for draws in [draws, []] {
            var first: Epoch?
            let write = Step("SET", challengeKey(name)) { epoch in
                (first, written) = (first ?? epoch, epoch)
                return ["\(epoch.id) \(expiry.milliseconds)", "PX", ttl.argument]
            }
            let (waits, outcomes) = try await run([write], drawing: draws)
            guard let outcome = outcomes.first else { return waits }
            // The first write could still arrive, and bring the challenge back after its use. So nobody is given it.
            if outcome.epoch == first { try outcome.requireSentOnce() }
            if outcome.epoch == written { break }
        }
        return nil
    }

    package func consumeChallenge(_ name: String) async throws -> Bool {
        try await wasLive(run(Step("GETDEL", challengeKey(name))))
    }

    package func spendProof(_ name: String, in expected: String?, ttl: TimeSpan) async throws -> ProofOutcome {
        let key = proofPrefix + name
        var sentIn: String?
        let outcome = try await client.run(on: key, epochChecked: true, resending: true) { epoch, _ in
            sentIn = epoch.id
            return RedisCommand(settingIfAbsent: key, ttl: ttl.argument)
        }
        return try Self.proof(outcome, sentIn: sentIn, expected: expected)
    }

    package func redeem(
        proof: String, in expected: String?, ttl: TimeSpan, challenge: String, drawing draws: [RateDraw]
    ) async throws -> Redemption {
        var sentIn: String?
        let spend = Step("SET", proofPrefix + proof) { epoch in
            sentIn = epoch.id
            return ["1", "NX", "PX", ttl.argument]
        }
        let (waits, outcomes) = try await run([spend, Step("GETDEL", challengeKey(challenge))], drawing: draws)
        if let waits { return .limited(waits) }
        let spent = try Self.proof(outcomes[0], sentIn: sentIn, expected: expected)
        return spent == .spent ? .challenge(wasLive: try wasLive(outcomes[1])) : .proof(spent)
    }

    private func challengeKey(_ name: String) -> String { prefix + "c:" + name }

    private func wasLive(_ outcome: RedisClient.Outcome) throws -> Bool {
        guard let (issuedIn, expiry) = try outcome.reply.stringOrNull()?.text.cut(at: " ") else {
            try outcome.requireSentOnce()
            return false
        }
        return issuedIn == outcome.epoch.id && Int(expiry) ?? 0 > clock().milliseconds
    }

    /// A second attempt that finds no key shows that nobody has spent the proof in this epoch, the first included.
    private static func proof(_ outcome: RedisClient.Outcome, sentIn: String?, expected: String?) throws -> ProofOutcome
    {
        if let expected, expected != outcome.epoch.id || expected != sentIn { return .epochEnded }
        guard try outcome.reply.stringOrNull() == nil else { return .spent }
        try outcome.requireSentOnce()
        return .replayed
    }
}
