/// Doing without evidence, where the gateway offers that and the device has none, and moving up once it has.
extension Enroller {
    /// How long the device must keep failing before an install that has had evidence is set aside.
    private static let patienceWithInstall: TimeInterval = 600

    func bestSession(for need: Need, _ plan: inout Plan, _ api: GatewayAPI) async throws -> Session {
        guard configuration.scheme == .session, !store.isDebug else {
            return try await attestedSession(&plan, api)
        }
        let earlier = try store.unattested()
        if let earlier, let session = try await carryOn(with: earlier, for: need, &plan, api) { return session }
        while true {
            do { return try await leavingUnattested(&plan, api) } catch {
                if earlier != nil, plan.isOffered == false { try store.forgetUnattested() }
                // An install whose assertions alone fail is still better than one without evidence.
                if case .replacement = need { throw error }
                let failure = Failure(error)
                guard !configuration.isExtension, plan.isOffered != false, let left = try patienceLeft(with: failure)
                else { throw error }
                if left < 1 {
                    let pace = Pace(after: failure, at: platform.time.now, following: earlier?.pace)
                    guard let session = try await enrollUnattested(pace, inSoftware: failure.reason == "keystore", api)
                    else { throw error }
                    return session
                }
                guard plan.isOffered == true, left <= Failure.devicePatience else { throw error }
                try await pause(min(left, Failure.devicePatience / 2), after: error)
            }
        }
    }

    /// How much longer the failure must last to show that the device can give no evidence. Nil if it never does.
    private func patienceLeft(with failure: Failure) throws -> TimeInterval? {
        guard let patience = failure.patience, patience > 0 else { return failure.patience }
        let needed = try store.load().install == nil ? patience : Self.patienceWithInstall
        return needed - platform.time.age(of: try store.noteFailing())
    }

    private func leavingUnattested(_ plan: inout Plan, _ api: GatewayAPI) async throws -> Session {
        let session = try await attestedSession(&plan, api)
        // If this fails, the next attempt moves up again by renewing.
        try? store.forgetUnattested()
        return session
    }

    /// Renews before it moves up, so that a revoked install stays so. Nil if the install is gone, and evidence is next.
    private func carryOn(with install: UnattestedInstall, for need: Need, _ plan: inout Plan, _ api: GatewayAPI)
        async throws -> Session?
    {
        let renewed: Session?
        do { renewed = try await renew(install, api) } catch let refusal as AttestGateRefusal
            where refusal.asksForRetry && waitToMoveUp(install, isUrgent: true) <= 0
        {
            // A flood of such installs must not hold back a device that has evidence by now.
            var install = install
            guard let session = try await moveUp(&install, &plan, api) else { throw refusal }
            return session
        }
        guard var renewed else {
            guard !configuration.isExtension, waitToMoveUp(install, isUrgent: true) > 0 else { return nil }
            return try await enrollUnattested(install.pace, inSoftware: install.isInSoftware, api)
        }
        guard need == .betterTier else { return renewed }
        var install = install
        install.installID = renewed.install.installID
        if let better = try await moveUp(&install, &plan, api) { return better }
        renewed.moveUp = times(toMoveUp: install)
        return renewed
    }

    /// Nil if the install has to do for longer.
    private func moveUp(_ install: inout UnattestedInstall, _ plan: inout Plan, _ api: GatewayAPI) async throws
        -> Session?
    {
        var once = self
        once.retries = false
        do { return try await once.leavingUnattested(&plan, api) } catch {
            try Task.checkCancellation()
            let failure = Failure(error)
            if failure.isBan {
                store.forgetToken()
                try store.forgetUnattested()
            }
            if failure.isBan || failure.isPause { throw error }
            install.pace = Pace(after: failure, at: platform.time.now, following: install.pace)
            try? store.keep(install)
            return nil
        }
    }

    private func waitToMoveUp(_ install: UnattestedInstall, isUrgent: Bool) -> TimeInterval {
        guard !configuration.isExtension, platform.appAttest.isSupported else { return .infinity }
        return install.pace.waitLeft(on: platform.time, isUrgent: isUrgent)
    }

    func times(toMoveUp install: UnattestedInstall) -> Session.MoveUp {
        let now = platform.time.elapsed
        return Session.MoveUp(
            dueAt: now + waitToMoveUp(install, isUrgent: false), earliestAt: now + waitToMoveUp(install, isUrgent: true)
        )
    }

    /// Nil if the gateway does not know the install, or its key is dead.
    private func renew(_ install: UnattestedInstall, _ api: GatewayAPI) async throws -> Session? {
        guard let signer = try await workingSigner(of: install) else { return nil }
        do {
            return try await retrying {
                await report(.renewing, nil)
                let challenge = try await api.challenge(for: "session")
                return try await session(
                    from: "session", ["install_id": signer.thumbprint], challenge: challenge, .unattested(install),
                    signer, api)
            }
        } catch let refusal as AttestGateRefusal where refusal.action == "enroll" { return nil }
    }

    /// A busy Secure Enclave looks like a dead key, so it takes three failures.
    private func workingSigner(of install: UnattestedInstall) async throws -> Signer? {
        for seconds: TimeInterval in [0, 1, 4] {
            if seconds > 0 { try await pause(seconds, after: Signer.DeadKey()) }
            if let signer = try? install.signer(on: platform), signer.works { return signer }
        }
        return nil
    }

    /// Nil if the gateway does not offer it.
    private func enrollUnattested(_ pace: Pace, inSoftware: Bool, _ api: GatewayAPI) async throws -> Session? {
        var made: (UnattestedInstall, Signer)?
        return try await retrying {
            await report(.enrolling, nil)
            let (challenge, offer) = try await api.challengeAndOffer(for: "enroll")
            guard let offer else {
                if try store.unattested() != nil { try store.forgetUnattested() }
                return nil
            }
            let (install, signer) = try made ?? makeInstall(pace, inSoftware: inSoftware)
            made = (install, signer)
            // Stored first, since the reply may be lost.
            try store.keep(install)
            return try await session(
                from: "enroll", ["platform": "unattested", "app": offer], challenge: challenge, .unattested(install),
                signer, api)
        }
    }

    private func makeInstall(_ pace: Pace, inSoftware: Bool) throws -> (UnattestedInstall, Signer) {
        let inHardware = inSoftware ? nil : try? Signer.working(nil, keys: platform.keys)
        let signer = try inHardware ?? Signer.working(nil, keys: platform.softwareKeys ?? platform.keys)
        let isInSoftware = inHardware == nil && platform.softwareKeys != nil
        return (UnattestedInstall(sessionKey: signer.handle, isInSoftware: isInSoftware, pace: pace), signer)
    }

}
