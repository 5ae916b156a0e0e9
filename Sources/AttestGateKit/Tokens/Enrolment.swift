/// Making a new install. One that exists stays stored until the gateway knows the new one.
extension Enroller {
    private typealias Candidate = InstallStore.Candidate

    func enroll(_ record: InstallStore.Record, _ plan: inout Plan, _ api: GatewayAPI) async throws
        -> Session
    {
        var candidate = record.keysToEnroll
        if let enrolment = candidate.enrolment {
            if let session = try await resume(enrolment, of: candidate, &plan, api) { return session }
            // The key was lost to the network or the gateway, so it does not count as a failed one.
            candidate = Candidate()
            try store.update { $0.candidate = candidate }
        }
        let isDebug = configuration.credential != nil
        // After a pause, App Attest is not touched until the gateway has given a challenge.
        guard isDebug || plan.wasPaused || platform.appAttest.isSupported else {
            throw AppAttestError.featureUnsupported
        }
        guard try isDebug || candidate.attestKeyID != nil || store.mayMakeKey() else {
            throw Failure.unavailable("key_limit")
        }
        let replaces = record.install != nil
        guard configuration.scheme == .session else {
            return try await enrollForSigning(&candidate, replaces: replaces, &plan, api)
        }

        // The challenge comes first, so that a paced or paused gateway costs no key.
        let (challenge, offer) = try await api.challengeAndOffer(for: "enroll")
        plan.isOffered = offer != nil
        guard isDebug || platform.appAttest.isSupported else { throw AppAttestError.featureUnsupported }
        let signer = try Signer.working(candidate.sessionKey, keys: platform.keys)
        candidate.sessionKey = signer.handle
        var body = ["platform": "debug", "credential": configuration.credential ?? ""]
        if !isDebug {
            let attestation = try await attest(
                &candidate, over: "enroll.\(challenge).\(signer.thumbprint)", replaces: replaces)
            body = ["platform": "apple", "attestation": attestation]
        }
        let id = candidate.attestKeyID ?? signer.thumbprint
        candidate.enrolment = InstallStore.Enrolment(installID: id, challenge: challenge, body: body)
        try store.update { $0.candidate = candidate }
        let install = Install(installID: id, attestKeyID: candidate.attestKeyID, sessionKey: signer.handle)
        do {
            return try await session(from: "enroll", body, challenge: challenge, .attested(install), signer, api)
        } catch let
            refusal as AttestGateRefusal where !refusal.asksForRetry
        {
            if !isDebug { try store.recordKeyFailure() }
            try store.update { $0.candidate = Candidate() }
            guard refusal.code == "evidence_invalid" else { throw refusal }
            throw Failure(refusal).showingNoEvidence(after: 0)
        }
    }

    /// Finishes an enrolment whose answer never came. Nil if that can no longer be done.
    private func resume(
        _ enrolment: InstallStore.Enrolment, of candidate: Candidate, _ plan: inout Plan, _ api: GatewayAPI
    ) async throws -> Session? {
        let challenge = try await api.challenge(for: "session")
        let signer = try Signer.working(candidate.sessionKey, keys: platform.keys)
        guard signer.handle == candidate.sessionKey else { return nil }
        let install = Install(
            installID: enrolment.installID, attestKeyID: candidate.attestKeyID, sessionKey: signer.handle)
        do {
            return try await session(
                from: "session", ["install_id": install.installID], challenge: challenge, .attested(install), signer,
                api)
        } catch let refusal as AttestGateRefusal where !refusal.asksForRetry {
            guard refusal.action == "enroll" else {
                // The gateway knows the install, so a renewal handles this refusal.
                try adopt(install, &plan)
                throw RetryAtOnce(cause: refusal)
            }
        }
        do {
            return try await session(
                from: "enroll", enrolment.body, challenge: enrolment.challenge, .attested(install), signer, api)
        } catch let refusal as AttestGateRefusal where !refusal.asksForRetry || refusal.code == "challenge_invalid" {
            return nil
        }
    }

    private func adopt(_ install: Install, _ plan: inout Plan) throws {
        try store.update { record in
            record.install = install
            record.candidate = nil
        }
        plan = Plan()
    }

    /// This scheme has no renewal that could ask whether an enrolment arrived. The first request finds that out.
    private func enrollForSigning(_ candidate: inout Candidate, replaces: Bool, _ plan: inout Plan, _ api: GatewayAPI)
        async throws -> Session
    {
        let opening = try await api.post("apple/attest-init", [:])
        let attestation = try await attest(&candidate, over: opening["nonce"] as? String ?? "", replaces: replaces)
        let install = Install(installID: candidate.attestKeyID ?? "", attestKeyID: candidate.attestKeyID)
        try adopt(install, &plan)
        do {
            _ = try await api.post(
                "apple/attest", ["sessionId": opening["sessionId"] as? String ?? "", "attestation": attestation])
        } catch let refusal as AttestGateRefusal where !refusal.asksForRetry {
            try forgetInstall()
            throw refusal
        }
        return sessionWithoutToken(install)
    }

    /// During Apple's outage, retries use the same key and hash, as Apple advises.
    private func attest(_ candidate: inout Candidate, over binding: String, replaces: Bool) async throws -> String {
        let hash = platform.keys.sha256(binding.data)
        var isKeyNew = false
        var outages = 0
        while true {
            if try candidate.attestKeyID == nil || candidate.hasFailed && store.mayMakeKey() {
                let givesUpInstall = replaces && candidate.attestKeyID == nil
                candidate.attestKeyID = try await platform.callAppAttest { try await $0.generateKey() }
                candidate.hasFailed = false
                isKeyNew = true
                try store.update { [candidate] in $0.candidate = candidate }
                if givesUpInstall { try store.recordKeyFailure() }
            }
            let keyID = candidate.attestKeyID ?? ""
            do {
                return try await platform.callAppAttest { try await $0.attestKey(keyID, clientDataHash: hash) }
                    .base64EncodedString()
            } catch AppAttestError.serverUnavailable where retries && outages < 2 {
                outages += 1
                try await pause(platform.time.backOff(failures: outages + 1), after: AppAttestError.serverUnavailable)
            } catch let failure as AppAttestError where failure.mayMeanDeadKey {
                if !candidate.hasFailed {
                    candidate.hasFailed = true
                    try store.recordKeyFailure()
                    try store.update { [candidate] in $0.candidate = candidate }
                }
                guard try store.mayMakeKey() else {
                    throw Failure.unavailable("key_limit").showingNoEvidence(after: Failure.devicePatience)
                }
                // A new key has failed too, so another would be wasted.
                if isKeyNew { throw failure }
            }
        }
    }
}
