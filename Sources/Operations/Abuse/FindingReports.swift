import Abuse
import Gateway
import Net
import Policy
import Primitives
import Store

/// Says what is going on, and who belongs to it. Users and models come from the installs' records as they are now, so
/// no finding keeps what has been erased.
package struct FindingReports {
    package static let largestPage: Int = 1000
    /// How many records one answer reads to count users and models, for one finding and in all.
    private static let sampleOfOne: Int = 2000
    private static let sampleOfAll: Int = 6000
    private static let memberPage: Int = 100
    private static let mostShown: Int = 20

    private let installs: InstallService
    private let now: Timestamp
    private let blocks: [Link: [Block]]
    private var state: AbuseState { installs.abuse.state }

    package init(in installs: InstallService) async throws {
        self.installs = installs
        now = installs.clock()
        try await installs.abuse.catchUp(at: now)
        blocks = Dictionary(grouping: installs.abuse.state.blocks, by: \.link)
    }

    private var open: [Finding] {
        state.findings.open(at: now).filter { installs.policy.signals.enabled.has($0.signal) }
    }

    /// Largest first.
    package func list(limit: Int, skipping skipped: Int, of signal: Signal? = nil) async throws -> JSON {
        let all = open.filter { $0.signal == signal ?? $0.signal }
        var budget = Self.sampleOfAll
        let page = all.dropFirst(skipped).prefix(limit).map { finding in
            let ids = finding.sample(min(Self.sampleOfOne, max(20, budget / 2)))
            budget -= ids.count
            return (finding: finding, ids: ids)
        }
        let read = try await installs.records(of: page.flatMap(\.ids))
        let records = Dictionary(read.map { ($0.install.id, $0) }) { first, _ in first }
        let rows = page.map { summary(of: $0.finding, sample: $0.ids.compactMap { records[$0.description] }) }
        return .of(["findings": rows, "total": all.count])
    }

    /// With a page of its members, newest first. Nil if it has ended.
    package func finding(_ id: String, after cursor: Int = 0) async throws -> JSON? {
        guard let finding = state.findings.finding(id: id, at: now), installs.policy.signals.enabled.has(finding.signal)
        else { return nil }
        let sample = try await installs.records(of: finding.sample(Self.sampleOfOne))
        var json = summary(of: finding, sample: sample)
        let page = finding.members.reversed().dropFirst(cursor).prefix(Self.memberPage)
        json["members"] = try await rows(of: page.map { ($0.install, $0.at, $0.network) }).json
        json["cursor"] = cursor + page.count < finding.members.count ? String(cursor + page.count).json : .null
        // By number, and only those that are shown are written out, since there may be 100,000.
        var networks: [UInt64: Int] = [:]
        for member in finding.members { if let network = member.network { networks[network.id, default: 0] += 1 } }
        let busiest = networks.sorted { $0.value > $1.value }.prefix(Self.mostShown)
        json["networks"] = Self.ranked(busiest.map { (Network(id: $0.key)?.description ?? "", $0.value) })
        json["network_count"] = networks.count.json
        json["models"] = Self.mostCommon(sample.compactMap { $0.device?.model })
        json["top_users"] = Self.mostCommon(sample.flatMap { $0.install.users.map(\.id) })
        json["timeline"] = try await timeline(of: finding).json
        return json
    }

    private func summary(of finding: Finding, sample: [InstallRecord]) -> JSON {
        .of([
            "id": finding.id, "signal": finding.signal.rawValue, "link": finding.link.json,
            "installs": finding.members.count, "users": Set(sample.flatMap { $0.install.users.map(\.id) }).count,
            "requests": finding.requests, "first_seen": finding.firstSeen, "last_seen": finding.lastSeen,
            "ends_at": finding.endsAt, "detail": finding.detail,
            "label": finding.signal == .reported ? finding.detail : nil,
            "sampled": sample.count < finding.members.count ? sample.count : nil,
            "dropped": finding.dropped > 0 ? finding.dropped : nil,
            "provisioning": finding.link.isKey
                ? sample.first.flatMap { Facts($0.install.facts)[.provisioning].first } : nil,
            "blocks": blocks[finding.link, default: []].map(\.id),
        ])
    }

    private func rows(of members: [(install: InstallID, at: Timestamp, network: Network?)]) async throws -> [JSON] {
        let known = Dictionary(members.map { ($0.install.description, $0) }) { first, _ in first }
        return try await installs.summaries(of: installs.records(of: members.map(\.install))).map { summary in
            let install = summary.record.install
            let member = known[install.id]
            return summary.json.adding(
                .of([
                    "network": member?.network?.description,
                    "user": install.users.last?.id,
                    "signals": member.map { state.findings.signals(on: $0.install, at: now).names },
                ]))
        }
    }

    private static func mostCommon(_ values: [String]) -> JSON {
        ranked(Dictionary(values.map { ($0, 1) }, uniquingKeysWith: +).map { ($0.key, $0.value) })
    }

    private static func ranked(_ counts: [(text: String, count: Int)]) -> JSON {
        counts.sorted { ($1.count, $0.text) < ($0.count, $1.text) }.prefix(mostShown)
            .map { JSON.of(["value": $0.text, "installs": $0.count]) }.json
    }

    /// The link's enrolments from well before the finding until now, members apart from the others.
    private func timeline(of finding: Finding) async throws -> [JSON] {
        guard !finding.link.isInstall else { return [] }
        let steps: [TimeSpan] = [.minutes(1), .minutes(5), .minutes(15), .hours(1), .hours(6), .days(1)]
        let step = steps.first { $0.milliseconds * 24 >= (now - finding.firstSeen).milliseconds } ?? .days(1)
        let start = (now.milliseconds / step.milliseconds - 47) * step.milliseconds
        var counts = Array(repeating: (members: 0, others: 0), count: 48)
        func slot(_ time: Timestamp) -> Int? {
            time.milliseconds < start ? nil : min(47, (time.milliseconds - start) / step.milliseconds)
        }
        let members = Set(finding.members.map(\.install.short))
        for member in finding.members { if let index = slot(member.at) { counts[index].members += 1 } }
        for entry in try await installs.index.installs(of: finding.link, since: Timestamp(milliseconds: start)).entries
        {
            if let index = slot(entry.at), !members.contains(entry.short) { counts[index].others += 1 }
        }
        return counts.enumerated().map {
            .of([
                "start": Timestamp(milliseconds: start + $0 * step.milliseconds), "members": $1.members,
                "others": $1.others,
            ])
        }
    }

    // MARK: Links

    /// What is known of a key or a network: its newest installs, its findings and its blocks. Nil if nothing is.
    package func link(_ link: Link) async throws -> JSON? {
        let found = try await installs.index.installs(of: link)
        let findings = open.filter { $0.link == link }
        let blocks = blocks[link, default: []]
        guard !found.entries.isEmpty || !findings.isEmpty || !blocks.isEmpty else { return nil }
        let page = Array(found.entries.suffix(Self.memberPage))
        let ids = try await installs.index.ids(of: page)
        let newest = page.reversed().compactMap { entry in ids[entry.short].map { ($0, entry.at, link.network) } }
        return .of([
            "kind": link.kind, "value": link.value, "count": found.entries.count, "counted_from": found.completeFrom,
            "installs": try await rows(of: newest), "blocks": blocks.map(\.json),
            "findings": findings.map {
                JSON.of(["id": $0.id, "signal": $0.signal.rawValue, "installs": $0.members.count])
            },
        ])
    }

    /// The last day's enrolments, the keys and networks that most of them share, and what is being watched for.
    package func overview(under relaxation: Relaxation?) async throws -> JSON {
        let open = open
        let hour = TimeSpan.hours(1).milliseconds
        let starts = (-23...1).map { Timestamp(milliseconds: (now.milliseconds / hour + $0) * hour) }
        var suspected = Array(repeating: Set<InstallID>(), count: 24)
        for finding in open where !finding.link.isInstall {
            for member in finding.members where member.at >= starts[0] {
                suspected[min(23, (member.at - starts[0]).milliseconds / hour)].insert(member.install)
            }
        }
        let hours = state.enrolments.counts(between: starts).enumerated().map {
            JSON.of(["start": starts[$0], "installs": max($1, suspected[$0].count), "suspected": suspected[$0].count])
        }
        var busiest: [JSON] = []
        for busy in state.enrolments.busiest(10, at: now) {
            let link =
                busy.isNetwork
                ? busy.latest.network.map(Link.network)
                : try await installs.records(of: [busy.latest.install]).first?.install.attestationKey.map(
                    Link.attestationKey)
            guard let link else { continue }
            busiest.append(
                .of([
                    "link": link.json, "platform": busy.platform.rawValue, "installs": busy.installs,
                    "share": busy.share,
                    "past_share": busy.pastShare,
                ]))
        }
        let routes = installs.policy.routes.withRules
        let acting = routes.filter { !$0.requirements.onSignal.all.isEmpty }
        func isEnforced(_ route: Route) -> Bool { route.requirements.enforcedShare(under: relaxation) == 10000 }
        return .of([
            "signals": installs.policy.signals.enabled.names, "hours": hours, "busiest": busiest,
            "open": Dictionary(open.map { ($0.signal.rawValue, 1) }, uniquingKeysWith: +),
            "without_network": state.enrolments.withoutNetwork,
            "unenforced_routes": routes.filter { $0.requirements.proof != ProofLevel.none && !isEnforced($0) }.map(
                \.name),
            "surges_seen_from": Dictionary(
                uniqueKeysWithValues: state.enrolments.surgesSeenFrom.map { ($0.rawValue, $1) }),
            "routes": acting.map { route in
                JSON.of([
                    "route": route.name, "mode": route.requirements.mode, "is_enforced": isEnforced(route),
                    "deny": route.requirements.onSignal.denied.names,
                    "step_up": route.requirements.onSignal.needingStepUp.names,
                ])
            },
        ])
    }
}

extension Finding {
    /// Evenly spread over its members.
    fileprivate func sample(_ size: Int) -> [InstallID] {
        let (all, count) = (members, min(size, members.count))
        return (0..<count).map { all[$0 * all.count / count].install }
    }
}

extension InstallService {
    var index: EnrolmentIndex { EnrolmentIndex(in: store, retention: policy.retention.installs, on: loop, at: clock()) }

    /// Those that still exist. A few at a time, so that requests are served in between.
    fileprivate func records(of ids: [InstallID]) async throws -> [InstallRecord] {
        var found: [InstallRecord] = []
        for start in stride(from: 0, to: ids.count, by: 500) {
            found += try await loop.map(Array(ids[start...].prefix(500))) { try await store.install($0.description) }
                .compactMap { $0.map(withoutExpiredUsers) }
        }
        return found
    }

    /// What an install's details say of its abuse.
    func abuseMembers(of install: Install) async throws -> [JSON.Member] {
        let now = clock()
        try await abuse.catchUp(at: now)
        let findings = (InstallID(install.id).map { abuse.state.findings.findings(of: $0, at: now) } ?? [])
            .filter { policy.signals.enabled.has($0.signal) }
        return JSON.of([
            "network": try await index.network(of: install)?.description, "signals": findings.map(\.signal.rawValue),
            "findings": findings.map { JSON.of(["id": $0.id, "signal": $0.signal.rawValue, "detail": $0.detail]) },
            "blocked_by": abuse.state.block(on: install.provenance, at: now)?.id,
        ]).members ?? []
    }
}
