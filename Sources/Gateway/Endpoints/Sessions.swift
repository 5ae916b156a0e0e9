import Policy
import Primitives
import Store

/// Enrolment and renewal. Both check every signature, then spend the proof and the challenge, and only then ask a vendor.
extension Worker {
    func enroll(_ visit: Visit) async throws -> JSON {
        let body = try await readJSON(visit)
        guard let platform = try Platform(rawValue: body.text("platform")) else {
            throw Refusal(.requestMalformed, "body", "expected the platform apple, android or debug")
        }
        visit.claimedPlatform = platform
        let (proof, binding) = try await challengeProof(of: visit, for: .enroll)
        let pending = try await adapter(for: platform, visit).check(enrolment: body, binding: binding)
        try await spend(proof, and: binding.challenge, visit)
        var enrolment = try await pending()
        enrolment.install.sessionKey = proof.key.thumbprint
        let install = try await store(enrolment, visit)
        let isWithoutPlay = Facts(install.facts).hasVerdict && !enrolment.fresh.facts.hasVerdict
        return try await issueToken(to: install, withoutPlay: isWithoutPlay, visit)
    }

    func renew(_ visit: Visit) async throws -> JSON {
        let body = try await readJSON(visit)
        let id = try body.text("install_id")
        let (proof, binding) = try await challengeProof(of: visit, for: .session)
        guard let canonical = id.base64Decoded, canonical.count == 32 else { throw Refusal.unknownInstall }
        let record = try await standingInstall(canonical.base64URL)
        let install = record.install
        let adapter = try adapter(for: record.install, visit)
        visit.claimedPlatform = Platform(rawValue: install.platform)

        let evidence = try adapter.evidenceMember.flatMap(body.optionalText)
        guard install.sessionKey == proof.key.thumbprint || evidence != nil && adapter.evidenceVouchesForKey else {
            throw Refusal(
                .proofInvalid, "wrong_key",
                "expected a proof by key \(install.sessionKey ?? "none"), saw \(proof.key.thumbprint)")
        }
        let pending = try evidence.map { try adapter.check($0, of: install, binding: binding) }
        let isWithoutPlay = try pending == nil && adapter.renewalWithoutEvidence(of: install) == .withoutPlayFacts
        try await spend(proof, and: binding.challenge, visit)

        var fresh: FreshFacts?
        do { fresh = try await pending?() } catch let refusal as Refusal
            where refusal.isOutage && adapter.isInGrace(install)
        {
            visit.note = "the last verdict stands: \(refusal.detail)"
        }
        let renewed = try await store(fresh, on: record, visit, sessionKey: fresh == nil ? nil : proof.key.thumbprint)
        return try await issueToken(to: renewed, key: proof.key.thumbprint, withoutPlay: isWithoutPlay, visit)
    }

    private func challengeProof(of visit: Visit, for purpose: Challenge.Purpose) async throws -> (Proof, Binding) {
        try await limitAddress(of: visit)
        guard let text = try visit.proofText() else {
            throw Refusal(.proofMissing, "no_proof", "expected a DPoP header, saw none")
        }
        let proof = try Proof(text, of: visit, token: nil, keys: &proofKeys)
        if let claimed = proof.requestHash,
            claimed.base64Decoded != Proof.requestHash(of: visit.request, body: visit.body.held)
        {
            throw Refusal(.requestMismatch, "rh", "expected rh over this request, saw \(claimed.clipped())")
        }
        return (proof, Binding(try Challenge(of: proof, for: purpose), key: proof.key))
    }

    private func spend(_ proof: Proof, and challenge: Challenge, _ visit: Visit) async throws {
        try await spend(proof, in: nil, for: visit.policy.session.challengeTTL)
        try await consume(challenge)
    }

    private func issueToken(to install: Install, key: String? = nil, withoutPlay: Bool = false, _ visit: Visit)
        async throws -> JSON
    {
        let subject = try await classify(install, withoutPlay: withoutPlay, visit)
        observeTier(of: subject, visit)
        guard let epoch = store.knownEpoch?.id, let key = key ?? install.sessionKey else {
            throw StoreUnavailable("the epoch is unknown")
        }
        // Tokens that were all made at one moment should not all end at one moment too.
        let ttl = visit.policy.session.ttl
        let lifetime = isJustAfterEpochChange(visit) ? ttl.jittered.seconds : ttl.seconds
        let token = try visit.configuration.sessionKeys.mint(
            subject, issuer: visit.configuration.issuer, expires: visit.now + .seconds(lifetime), binding: (key, epoch))
        return .of([
            "install_id": subject.id, "access_token": token, "token_type": "DPoP", "expires_in": lifetime,
            "tier": subject.tier,
        ])
    }

    /// Counts and logs the `observe:` conditions of its tier that an install would fail.
    private func observeTier(of subject: Subject, _ visit: Visit) {
        guard let facts = subject.facts else { return }
        for missed in visit.policy.tiers[subject.tier]?.unmetObservedConditions(of: facts, on: subject.platform) ?? [] {
            let fact = missed.condition.fact.rawValue
            count(
                .tierObservations, subject.tier, subject.platform.rawValue, subject.versionLabel, fact,
                missed.seen.isEmpty ? "unreported" : "unmet")
            services.log.event(
                "tier_observation",
                ["request_id": visit.id, "install": subject.id, "tier": subject.tier, "detail": missed.description])
        }
    }

    /// A token for the upstream alone, where the request brought none that fits. One serves for half its life.
    func statement(of subject: Subject, _ visit: Visit) throws -> ByteSlice {
        let name = "\(subject.id) \(subject.tier) \(subject.version ?? "")"
        let ttl = visit.policy.session.ttl
        if let known = statements.value(for: name), visit.now < known.renewAt { return known.token }
        let token = try visit.configuration.sessionKeys.mint(
            subject, issuer: visit.configuration.issuer, expires: visit.now + ttl, binding: nil)
        statements.insert((token.slice, visit.now + .milliseconds(ttl.milliseconds / 2)), for: name)
        return token.slice
    }
}
