import Gateway
import Net
import Policy
import Primitives
import Store

/// Counts what one loop sees, and raises the signals of the policy in force.
package final class AbuseMonitor: AbuseWatch {
    /// Where a raised signal is told of.
    package struct Outlets {
        let alerts: Alerts
        let log: Log
        let counters: Counters

        package init(alerts: Alerts, log: Log, counters: Counters) {
            self.alerts = alerts
            self.log = log
            self.counters = counters
        }
    }

    /// Honest phones have shown up to 128 in 30 days, and leaked keys 512.
    private static let mostCertificates: Int = 256
    private static let maximumLabel: Int = 64

    package let state: AbuseState
    private let settings: SignalSettings
    private let fraudThreshold: Int
    private let retention: TimeSpan
    /// Nil unless the policy gives it an address that a browser can open.
    private let console: HostPort?
    private let store: any Store
    private let outlets: Outlets?
    private let loop: EventLoop

    /// Without `outlets`, it is for an operator's look or change.
    package init(_ policy: Policy, state: AbuseState, store: any Store, outlets: Outlets?, on loop: EventLoop) {
        settings = policy.signals
        fraudThreshold = policy.alerts.fraudMetric
        retention = policy.retention.installs
        console = (policy.admin?.listen).flatMap { $0.port == 0 || ["0.0.0.0", "::"].contains($0.host) ? nil : $0 }
        self.state = state
        self.store = store
        self.outlets = outlets
        self.loop = loop
    }

    // MARK: Enrolments

    package func block(onEnrolmentOf install: Install?, _ context: RequestContext) -> Sanction? {
        if let install, let key = install.attestationKey.map(Link.attestationKey),
            let block = state.block(onEnrolmentAt: key, at: context.now)
        {
            learnCertificate(of: install, under: key)
            return .blocked(by: block.number)
        }
        return state.block(onEnrolmentAt: .network(context.client.network), at: context.now).map {
            .blocked(by: $0.number)
        }
    }

    package func block(on provenance: Provenance, at now: Timestamp) -> Sanction? {
        state.block(on: provenance, at: now).map { .blocked(by: $0.number) }
    }

    package func count(enrolmentOf install: inout Install, _ context: RequestContext) async throws(Failure) {
        guard let id = InstallID(install.id), let platform = Platform(rawValue: install.platform) else { return }
        let (network, key, now) = (context.clientNetwork, install.attestationKey.map(Link.attestationKey), context.now)
        let entry = Enrolled(install: id, at: now, network: network, key: key?.number ?? 0)
        let secret = try await fromStore { try await state.networkKeys.key(at: now, in: store) }
        // A replica that is behind leaves the look to the link's next enrolment, which takes this one in.
        if try await fromStore({ try await state.enrolments.add(entry, on: platform, through: store) }) {
            lookForSurges(after: entry, of: install, on: platform)
        }
        noteFacts(of: install, at: now)
        install.provenance.networkTag = network.map { NetworkKeys.tag(of: $0, under: secret) } ?? 0
        if case let signals = state.findings.signals(on: id, at: now), !signals.isEmpty {
            install.provenance.stamp = Stamp(for: id, under: secret).naming(signals)
        }
    }

    private func lookForSurges(after entry: Enrolled, of install: Install, on platform: Platform) {
        func raise(_ cause: EnrolmentLedger.Cause?, as signal: Signal, on link: Link) {
            // Oldest first, and only one of them need say why.
            for (index, entry) in (cause?.entries ?? []).reversed().enumerated() {
                let member = Member(install: entry.install, at: entry.at, network: entry.network)
                self.raise(
                    Raised(
                        signal: signal, link: link, isOfFreeInstalls: !platform.isAttested, member: member,
                        at: install.enrolledAt,
                        detail: index == 0 ? cause?.detail ?? "" : ""),
                    app: install.app)
            }
        }
        if settings.enabled.has(.sharedKey), let key = install.attestationKey.map(Link.attestationKey) {
            let cause =
                install.hasRemoteKey
                ? state.enrolments.excess(under: key, on: platform, over: settings.sharedKey, at: entry.at)
                : state.enrolments.surge(.sharedKey, at: key, on: platform, at: entry.at)
            raise(cause, as: .sharedKey, on: key)
        }
        if settings.enabled.has(.crowdedNetwork), let network = entry.network.map(Link.network) {
            raise(
                state.enrolments.surge(.crowdedNetwork, at: network, on: platform, at: entry.at), as: .crowdedNetwork,
                on: network)
        }
    }

    /// Earlier releases stored a key's serials and not its digest. An attempt under a blocked key shows which those are.
    private func learnCertificate(of install: Install, under key: Link) {
        guard let alias = install.certificateNumber, !state.knows(alias: alias) else { return }
        loop.spawn { [state, store] in try? await state.rule(in: store) { $0.add(alias: alias, of: key) } }
    }

    // MARK: Requests

    package func count(requestBy app: AppPrincipal, _ context: RequestContext) {
        let (claims, now) = (app.claims, context.now)
        if app.isProvedByKey, settings.enabled.has(.manyNetworks), let network = context.clientNetwork {
            // Once a second is enough for a network that stays the same.
            let mark = network.id ^ UInt64(truncatingIfNeeded: now.seconds) << 49
            if claims.standing.counted != mark, let id = InstallID(claims.id) {
                claims.standing.counted = mark
                note(
                    Sighting(install: id, app: claims.app, network: network, at: now, witness: state.witness),
                    isShared: false)
            }
        }
        review(claims, at: now)
        if !claims.standing.signals.isEmpty, let id = InstallID(claims.id) {
            state.findings.countRequest(by: id, with: claims.standing.signals)
        }
    }

    private func note(_ seen: Sighting, isShared: Bool) {
        let limit = settings.manyNetworks
        let outcome = state.visits.note(
            .init(network: seen.network, at: seen.at), by: seen.install, limit: limit, isShared: isShared)
        if !outcome.toShare.isEmpty {
            state.activity.post(
                outcome.toShare.map {
                    .seen(
                        Sighting(
                            install: seen.install, app: seen.app, network: $0.network, at: $0.at, witness: state.witness
                        ))
                })
        }
        // The feed has one order, so the replica whose sighting came last has read all the others.
        guard let networks = outcome.excess, seen.witness == state.witness else { return }
        let some = networks.suffix(3).map(\.description).joined(separator: ", ")
        raise(
            .manyNetworks, on: seen.install, app: seen.app, network: seen.network, at: seen.at,
            "more than \(limit.count) networks in \(limit.period), such as \(some)")
    }

    package func review(_ claims: InstallClaims, at now: Timestamp) {
        let generation = state.findings.generation.load(ordering: .acquiring)
        let mark = UInt64(truncatingIfNeeded: generation) << 32 | UInt64(UInt32(truncatingIfNeeded: now.seconds))
        guard claims.standing.reviewed != mark, let id = InstallID(claims.id) else { return }
        claims.standing.reviewed = mark
        claims.standing.block = state.block(on: claims.provenance, at: now)?.number ?? 0
        claims.standing.signals = state.findings.signals(on: id, at: now).union(
            stamped(&claims.provenance, of: id, at: now)
        )
        .intersection(settings.enabled)
    }

    /// An install's first request may reach another replica before word of its signals does.
    private func stamped(_ provenance: inout Provenance, of id: InstallID, at now: Timestamp) -> SignalSet {
        guard now - provenance.enrolledAt < Stamp.lifetime,
            let secret = state.networkKeys.known(ofDay: provenance.enrolledAt.day)
        else {
            provenance.stamp = 0
            return []
        }
        // Every new install's tokens have one, so that none shows whether it is suspected.
        let stamp = Stamp(for: id, under: secret)
        if provenance.stamp == 0 { provenance.stamp = stamp.naming([]) }
        return provenance.enrolledAt > state.findings.lastDismissal ? stamp.signals(namedBy: provenance.stamp) : []
    }

    // MARK: What vendors and the API say

    package func noteFacts(of install: Install, at now: Timestamp) {
        guard settings.enabled.has(.manyKeys) else { return }
        func number(_ fact: Fact) -> Int { install.facts[fact.rawValue]?.first.flatMap { Int($0) } ?? 0 }
        if number(.fraudMetric) > fraudThreshold, let id = InstallID(install.id) {
            raise(
                .manyKeys, on: id, app: install.app, at: now, "Apple counted \(number(.fraudMetric)) keys on the device"
            )
        }
        // Google's count is of the 30 days before enrolment, and is never told again.
        guard number(.certificatesIssued) > Self.mostCertificates, now - install.provenance.enrolledAt < .days(30),
            let key = install.attestationKey, let id = InstallID(install.id)
        else { return }
        raise(
            Raised(
                signal: .manyKeys, link: .attestationKey(key),
                member: Member(install: id, at: install.enrolledAt, network: nil),
                at: now, detail: "Google issued the phone \(number(.certificatesIssued)) certificates in 30 days"),
            app: install.app)
    }

    package func noteUsers(of install: Install, at now: Timestamp) {
        let limit = settings.manyUsers
        guard case let count = install.provedUsers.count(where: { now - $0.lastSeen < limit.period }),
            count > limit.count,
            let id = InstallID(install.id)
        else { return }
        raise(.manyUsers, on: id, app: install.app, at: now, "more than \(limit.count) users in \(limit.period)")
    }

    package func report(_ install: String, of app: String, as label: String, at now: Timestamp) {
        guard let id = InstallID(install) else { return }
        raise(.reported, on: id, app: app, at: now, label.printable.clipped(to: Self.maximumLabel))
    }

    // MARK: Raising

    private func raise(
        _ signal: Signal, on install: InstallID, app: String, network: Network? = nil, at now: Timestamp,
        _ detail: String
    ) {
        let member = Member(install: install, at: now, network: network)
        raise(Raised(signal: signal, link: .install(install), member: member, at: now, detail: detail), app: app)
    }

    private func raise(_ raised: Raised, app: String) {
        guard settings.enabled.has(raised.signal), case let change = state.findings.raise(raised), change != .nothing
        else { return }
        state.signals.post([.raised(raised)])
        guard change != .renewed || raised.signal == .reported, let outlets else { return }
        let (install, finding) = (raised.member.install.description, raised.findingNumber.asID)
        outlets.counters.count(.signals, raised.signal.rawValue)
        outlets.log.event(
            "signal",
            [
                "signal": raised.signal.rawValue, "install": install, "app": app, "finding": finding,
                "link": raised.link.json, "detail": raised.detail.isEmpty ? nil : raised.detail,
            ])
        guard change == .opened else { return }
        outlets.alerts.raise(
            raised.signal, finding: finding, app: app, install: install,
            "\(raised.link.kind) \(raised.link.value): \(raised.detail). See `attestgate findings \(finding)`"
                + (console.map { " or http://\($0)/#/abuse?finding=\(finding)" } ?? ""))
    }

    // MARK: Following the fleet

    /// For a command or a page: every signal and block that the fleet knows of by now.
    package func catchUp(at now: Timestamp) async throws {
        try await state.follow(store)
        try await followActivity(at: now)
    }

    private func followActivity(at now: Timestamp) async throws {
        try await state.followActivity(in: store) { seen in
            if settings.enabled.has(.manyNetworks), now - seen.at < settings.manyNetworks.period {
                note(seen, isShared: true)
            }
        }
    }

    /// What need not be as fresh as a block.
    package func runBackgroundWork(at now: Timestamp) async throws {
        // Each may be on a shard that is down, which must not hold up the rest.
        try? await state.recheckRulings(in: store)
        try? await state.networkKeys.prefetch(from: store, at: now)
        try await followActivity(at: now)
        try await state.enrolments.follow(store, at: now)
        // After the enrolments have aged, which must still see who was in a surge.
        state.findings.closeEnded(at: now)
        try await state.enrolments.savePast(to: store)
        let seen = state.enrolments.seen.load(ordering: .relaxed)
        let last = state.lastFiling.withLock { $0 }
        guard seen - last.seen >= EnrolmentIndex.batch / 4 || now - last.at >= .hours(1) else { return }
        try await EnrolmentIndex(in: store, retention: retention, on: loop, at: now).file()
        state.lastFiling.withLock { $0 = (now, seen) }
    }
}
