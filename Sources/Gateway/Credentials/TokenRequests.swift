import Policy
import Primitives
import Store

extension Worker {
    /// A `jti` outlives its token by this much, for replicas whose clocks differ.
    private static let clockAllowance: TimeSpan = .seconds(30)

    /// Checks a token and all that comes with it, whatever the route asks for.
    func checkToken(_ header: ByteSlice, of visit: Visit, demands: Route.Requirements?) async throws -> Claim {
        let compact = header.startsIgnoringCase(with: "dpop ") ? header.dropFirst(5).trimmed : header
        let token = try verifiedToken(compact, visit)
        guard let proofText = try visit.proofText() else {
            try refuseLoneEvidence(of: visit, at: .token)
            let identity = Identity(subject: token.subject, level: .token, token: compact)
            if try isConfirmed(token) { return Claim(established: identity) }
            return Claim(unproved: identity) { [self] in
                try await confirm(token)
                return identity
            }
        }
        let proof = try Proof(proofText, of: visit, token: token, keys: &proofKeys)
        var level: ProofLevel = .dpop
        var evidence: Evidence? = nil

        // Behind a proxy that keeps the body, `rh` cannot be checked and so proves nothing.
        if let claimed = proof.requestHash, visit.bringsBody || demands?.proof ?? .signed >= .signed {
            let body = try await holdBody(of: visit, limit: visit.configuration.policy.limits.maxSignedBody)
            let hash = Proof.requestHash(of: visit.request, body: body)
            guard claimed.base64Decoded == hash else {
                throw Refusal(
                    .requestMismatch, "rh",
                    "expected rh \(hash.base64URL) over the method, target, Authorization and \(body.count) body bytes, saw \(claimed.clipped())"
                )
            }
            evidence = try visit.request.headers.single("x-attest-evidence", else: .evidenceInvalid).map {
                Evidence(text: $0.text, requestHash: hash)
            }
            level = evidence == nil ? .signed : .attested
        } else {
            try refuseLoneEvidence(of: visit, at: level)
        }
        let unproved = Identity(subject: token.subject, level: level, token: compact)
        let needsEvidence = demands?.proof == .attested
        return Claim(unproved: unproved) { [self, evidence] in
            if try !isConfirmed(token) { try await confirm(token) }
            if let evidence { return try await establish(evidence, proof: proof, token: token, unproved, visit) }
            try await spend(proof, under: token, visit)
            // Where the answer will be `evidence_required`, the challenge is left for the next attempt.
            if proof.nonce != nil, !needsEvidence { try await consume(Challenge(of: proof, for: .request)) }
            return unproved
        }
    }

    private func refuseLoneEvidence(of visit: Visit, at level: ProofLevel) throws {
        guard visit.bringsBody, visit.request.headers["x-attest-evidence"] != nil else { return }
        throw Refusal(.proofMissing, "proof_level", "expected a proof with rh beside the evidence, saw proof \(level)")
    }

    private struct Evidence {
        let text: String
        let requestHash: Bytes
    }

    private func verifiedToken(_ compact: ByteSlice, _ visit: Visit) throws -> Token {
        let key = Fingerprint(of: compact)
        let configuration = visit.configuration
        let known = tokens.value(for: key)
        let token = try known ?? configuration.sessionKeys.verify(compact)
        visit.subject = token.subject
        guard visit.now < token.expires else {
            throw Refusal(
                .tokenExpired, "expired",
                "expected a token that is good at \(visit.now), saw one that ended at \(token.expires)")
        }
        if known == nil {
            token.subject.versionLabel = services.versions.label(for: token.subject.version)
            if configuration === self.configuration { tokens.insert(token, for: key) }
        }
        guard configuration.appNames.contains(token.subject.app) else {
            throw Refusal(.tokenInvalid, "app_removed", "the policy no longer has the app \(token.subject.app)")
        }
        guard configuration.policy.tiers.names.contains(token.subject.tier) else {
            throw Refusal(.tokenExpired, "tier_removed", "the policy no longer has the tier \(token.subject.tier)")
        }
        try services.watch.check(token.subject)
        return token
    }

    /// Whether the token's epoch is known to last, and no revocation can have gone unnoticed for two seconds.
    private func isConfirmed(_ token: Token) throws -> Bool {
        guard services.watch.isFresh, token.epoch == store.knownEpoch?.id else { return false }
        try services.watch.check(token.subject)
        return true
    }

    /// The same, asking the store where it is not known.
    private func confirm(_ token: Token) async throws {
        let watch = services.watch
        if !watch.isFresh { try await watch.catchUp(using: store) }
        if token.epoch != store.knownEpoch?.id {
            // Another replica may have seen a new epoch first.
            guard endedEpochs.value(for: token.epoch) == nil, try await store.epoch().id == token.epoch else {
                endedEpochs.insert(true, for: token.epoch)
                throw Refusal.epochEnded
            }
        }
        try watch.check(token.subject)
    }

    private func spend(_ proof: Proof, under token: Token, _ visit: Visit) async throws {
        // A slow body must not carry a request past the time for which its `jti` was kept.
        guard case let now = services.clock(), now < token.expires + .seconds(Self.clockAllowance.seconds / 2) else {
            throw Refusal(.tokenExpired, "expired", "the token ended at \(token.expires), while the body was arriving")
        }
        try await spend(proof, in: token.epoch, for: token.expires - now + Self.clockAllowance)
    }

    func spend(_ proof: Proof, in epoch: String?, for span: TimeSpan) async throws {
        switch try await store.spendProof(proof.replayName, in: epoch, ttl: span) {
        case .spent: return
        case .replayed: throw Refusal(.proofReplayed, "jti", "expected a new jti, saw one that this key has used")
        case .epochEnded: throw Refusal.epochEnded
        }
    }

    /// An `attested` request: the tier is judged anew with its evidence.
    private func establish(_ evidence: Evidence, proof: Proof, token: Token, _ unproved: Identity, _ visit: Visit)
        async throws -> Identity
    {
        let challenge = try Challenge(of: proof, for: .request)
        let record = try await standingInstall(token.subject.id)
        let binding = Binding(challenge, key: proof.key, requestHash: evidence.requestHash)
        let pending = try adapter(for: record.install, visit).check(evidence.text, of: record.install, binding: binding)
        try await spend(proof, under: token, visit)
        try await consume(challenge)
        let install = try await store(await pending(), on: record, visit)
        let subject = try await classify(install, visit)
        // The upstream's copy of the token must agree with the headers beside it.
        return Identity(
            subject: subject, level: .attested,
            token: subject.tier == token.subject.tier ? unproved.token : try statement(of: subject, visit))
    }
}

extension Refusal {
    /// Every token ends at once, so each client is told to wait a different moment.
    fileprivate static var epochEnded: Refusal {
        Refusal(
            .tokenExpired, "epoch", "the token is from before the store last restarted, failed over or was flushed",
            retryAfter: .seconds(.random(in: 1...3)))
    }
}
