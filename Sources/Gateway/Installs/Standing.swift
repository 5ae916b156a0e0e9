import KeyAttestation
import Policy
import Store

extension Facts {
    /// An install's stored facts as they count now: without a revoked chain, and with its history.
    init(
        of install: Install, history: UserHistory?, revoked: RevocationList, withoutPlay: Bool, policy: Policy,
        at now: Timestamp
    ) {
        self.init(install.facts)
        if revoked.firstListed(of: install.serials) != nil {
            for name in Self.keyAttestationNames { values[name] = nil }
        }
        if withoutPlay { for fact in Fact.fromPlay { self[fact] = [] } }
        age(at: now)
        set(.installUsers, install.users.count { now - $0.lastSeen < policy.retention.history })
        set(.userInstalls, history?.newInstalls(at: now) ?? 0)
    }
}

/// Reading, writing and judging the install behind a request.
extension Worker {
    /// An install that exists and is not revoked.
    func standingInstall(_ id: String) async throws -> InstallRecord {
        guard let record = try await store.install(id) else { throw Refusal.unknownInstall }
        if let time = record.revokedAt { throw Refusal.revoked(at: time) }
        return record
    }

    /// An install that enrols again keeps its counter, its history and any revocation.
    func store(_ enrolment: Enrolment, _ visit: Visit) async throws -> Install {
        var install = enrolment.install
        if try await !store.addInstall(InstallRecord(install), ttl: visit.policy.retention.installs) {
            let known = try await standingInstall(install.id)
            guard known.install.platform == install.platform, known.install.app == install.app else {
                throw Refusal(
                    .appMismatch, "key_in_use", "the key belongs to \(known.install.app) on \(known.install.platform)")
            }
            install = try await update(known, visit) { [new = install] known in
                enrolment.fresh.apply(to: &known)
                known.renewedAt = visit.now
                known.appID = new.appID
                // A new chain does not make an old verdict any younger.
                if enrolment.fresh.facts.hasVerdict || !Facts(known.facts).hasVerdict { known.attestedAt = visit.now }
                known.sessionKey = new.sessionKey ?? known.sessionKey
                known.credential = new.credential
                if !new.serials.isEmpty { known.serials = new.serials }
            }
        }
        if let receipt = enrolment.receipt {
            try await StoredReceipt(receipt).keep(for: install.id, due: visit.now, in: store, at: visit.now)
        }
        alertOnUnexpected(enrolment.fresh, of: install, visit)
        return install
    }

    /// Records a renewal or new evidence. `isRoutine` evidence comes with every request, and is written only when it
    /// says something new.
    func store(
        _ fresh: FreshFacts?, on record: InstallRecord, _ visit: Visit, sessionKey: String? = nil,
        isRoutine: Bool = false
    ) async throws -> Install {
        func change(_ install: inout Install) {
            fresh?.apply(to: &install)
            install.sessionKey = sessionKey ?? install.sessionKey
            install.renewedAt = visit.now
            if fresh != nil { install.attestedAt = visit.now }
            install.forgetUsers(before: visit.now - visit.policy.retention.history)
        }
        var install = record.install
        change(&install)
        let isNews = install.facts != record.install.facts
        if let fresh, isNews { alertOnUnexpected(fresh, of: install, visit) }
        // A plain renewal only keeps the install from expiring, which need not be written every few minutes.
        let interval = min(TimeSpan.hours(1), .milliseconds(visit.policy.retention.installs.milliseconds / 4))
        guard isNews || fresh != nil && !isRoutine || visit.now - record.install.renewedAt >= interval else {
            return install
        }
        return try await update(record, visit, change)
    }

    private func update(_ record: InstallRecord, _ visit: Visit, _ change: (inout Install) -> Void) async throws
        -> Install
    {
        guard
            let updated = try await store.modifyInstall(
                record.install.id, startingFrom: record, ttl: visit.policy.retention.installs, change)
        else { throw Refusal.unknownInstall }
        return updated.install
    }

    func currentFacts(of install: Install, withoutPlay: Bool) async throws -> Facts {
        var history: UserHistory?
        if configuration.needsUserHistory, let user = install.users.last {
            history = try await UserHistory.load(user.id, from: store)
        }
        return Facts(
            of: install, history: history, revoked: install.serials.isEmpty ? .empty : try await keyRevocations(),
            withoutPlay: withoutPlay, policy: configuration.policy, at: services.clock())
    }

    /// Gives an install its tier, from its facts as they are now.
    func classify(_ install: Install, withoutPlay: Bool = false, _ visit: Visit) async throws -> Subject {
        guard let platform = Platform(rawValue: install.platform), visit.configuration.appNames.contains(install.app)
        else {
            throw Refusal(.installUnknown, "app_removed", "the policy no longer has the app \(install.app)")
        }
        let facts = try await currentFacts(of: install, withoutPlay: withoutPlay)
        let tiers = visit.policy.tiers
        let tier = tiers.tier(for: facts, on: platform)
        let subject = Subject(
            id: install.id, app: install.app, platform: platform, tier: tier ?? "none", attestedAt: install.attestedAt,
            version: Facts(install.facts).appVersion, isWithoutPlay: withoutPlay, statedAt: visit.now)
        subject.facts = facts
        subject.versionLabel = services.versions.label(for: subject.version)
        visit.subject = subject

        if !install.serials.isEmpty, facts[.key].isEmpty {
            visit.note = "the key attestation no longer counts: it is on Google's revocation list"
            guard facts.hasDeviceLabel else {
                throw Refusal(.evidenceInvalid, "revoked", "the chain is revoked, and Play gave no device label")
            }
        }
        guard tier == nil else { return subject }
        let lowest = tiers.all.last { $0.unmetConditions(of: facts, on: platform) != nil } ?? tiers.all.last
        let why = tiers.why(not: lowest?.name ?? "", for: facts, on: platform)
        throw Refusal(.tierInsufficient, why.reason, "expected some tier, saw none (\(why.detail))")
    }

    private func alertOnUnexpected(_ fresh: FreshFacts, of install: Install, _ visit: Visit) {
        // Development builds are not expected to look like released ones.
        guard Facts(install.facts)[.environment] == ["production"],
            let apple = visit.policy.app(named: install.app)?.apple
        else { return }
        for missed in apple.expected.compactMap({ $0.unmet(in: Facts(install.facts)) }) {
            let causes: [Fact: AlertCause] = [.launch: .unexpectedLaunch, .bundleVersion: .unexpectedBundleVersion]
            raise(
                causes[missed.condition.fact] ?? .unexpectedFact, app: install.app, install: install.id,
                missed.description)
        }
    }
}
