/// Getting a token for an install that the gateway knows.
extension Enroller {
    func renew(_ install: Install, evidenceAt: Date?, _ plan: inout Plan, _ api: GatewayAPI) async throws -> Session {
        let canAssert = install.attestKeyID != nil && !configuration.isExtension
        guard configuration.scheme == .session else {
            guard canAssert else { throw AttestGateError.needsApp }
            return sessionWithoutToken(install)
        }
        let isDue =
            evidenceAt.map { platform.time.date.timeIntervalSince($0) > configuration.reattestAfter * 0.8 } ?? false
        let asserts = canAssert && (plan.needsEvidence || isDue && plan.offersEvidence)
        guard !plan.needsEvidence || !configuration.isExtension else { throw AttestGateError.needsApp }

        let challenge = try await api.challenge(for: "session")
        do {
            if asserts, let session = try await reattest(install, challenge, isRequired: plan.needsEvidence, api) {
                return session
            }
            let signer = try Signer(install.sessionKey ?? Data(), keys: platform.keys)
            return try await session(
                from: "session", ["install_id": install.installID], challenge: challenge, .attested(install), signer,
                api)
        } catch {
            try revise(&plan, after: error, install, asserted: asserts)
            throw RetryAtOnce(cause: error)
        }
    }

    /// Throws the error again if no other plan would help.
    private func revise(_ plan: inout Plan, after error: any Error, _ install: Install, asserted: Bool) throws {
        switch error {
        case let refusal as AttestGateRefusal where refusal.action == "enroll":
            try forgetInstall()
            plan = Plan()
        // The gateway may hold a newer session key than we do, if its answer to a change of key was lost.
        case let refusal as AttestGateRefusal
        where !plan.needsEvidence && (refusal.action == "reattest" || refusal.code == "proof_invalid"):
            plan.needsEvidence = true
        // This evidence was optional, so renew with the session key alone.
        case let refusal as AttestGateRefusal
        where asserted && !plan.needsEvidence && ["evidence_invalid", "counter_stale"].contains(refusal.code):
            plan.offersEvidence = false
        case is Signer.DeadKey where install.attestKeyID == nil: plan.replacesInstall = true
        case is Signer.DeadKey where !plan.needsEvidence: plan.needsEvidence = true
        case let failure as AppAttestError where failure.mayMeanDeadKey: plan.replacesInstall = true
        default: throw error
        }
    }

    /// Renews with an assertion. Nil, with the challenge unspent, if none could be had and none is required.
    private func reattest(_ stored: Install, _ challenge: String, isRequired: Bool, _ api: GatewayAPI) async throws
        -> Session?
    {
        // An assertion can vouch for a new session key, which costs nothing at Apple.
        let signer = try Signer.working(stored.sessionKey, keys: platform.keys)
        let limit = isRequired ? min(configuration.timeout, 25) : configuration.tokenWait
        do { try await assertions.lock(within: limit, on: platform.time) } catch  where !isRequired { return nil }
        return try await assertions.unlocking {
            let hash = platform.keys.sha256("session.\(challenge).\(signer.thumbprint)".data)
            let assertion: String
            do {
                assertion = try await platform.assertion(by: stored.attestKeyID ?? "", hash: hash, within: limit)
            } catch  where !isRequired {
                return nil
            }
            var install = stored
            install.sessionKey = signer.handle
            if install.sessionKey != stored.sessionKey { try store.update { $0.install = install } }
            let body = ["install_id": install.installID, "assertion": assertion]
            return try await session(from: "session", body, challenge: challenge, .attested(install), signer, api)
        }
    }
}
