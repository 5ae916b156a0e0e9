import Abuse
import Gateway
import Policy
import Primitives
import Store

/// A block as an operator asks for it.
package struct BlockOrder: Sendable {
    /// Addresses change hands, so a network is blocked for this long unless the order says otherwise.
    private static let usualSpanOfNetwork: TimeSpan = .days(30)

    let link: Link
    let span: TimeSpan?
    let since: Timestamp?

    /// `since` is a time, a date, or a span such as `2h` that has just passed.
    package init(kind: String?, value: String, for span: TimeSpan?, since: String?, at now: Timestamp)
        throws(InvalidAction)
    {
        let kinds = ["attestation_key", "network"]
        let named = kind?.lowercased().replacing("-", with: "_")
        guard named.map(kinds.contains) ?? true else {
            throw InvalidAction(
                "a block's kind is attestation_key or network; to stop a user or an install, ban or revoke it")
        }
        guard let link = Link(shared: value), link.kind == named ?? link.kind else {
            throw InvalidAction(
                "expected an attestation key of 64 hex digits, or a network: an address, an IPv4 /24 or an IPv6 /48. "
                    + "Saw \(value.printable.clipped(to: 80))" + (named.map { " as the \($0)" } ?? ""))
        }
        // Taking it for its whole network would refuse more than was asked for.
        if let length = value.trimmed.cut(at: "/")?.after, link.value.cut(at: "/")?.after != length {
            throw InvalidAction("a block takes a whole network, which is \(link.value) here; write that")
        }
        guard span.map({ $0 > .zero && $0 <= .days(3650) }) ?? true else {
            throw InvalidAction("a block lasts for more than 0s and at most 3650d")
        }
        self.link = link
        self.span = span ?? (link.network != nil ? Self.usualSpanOfNetwork : nil)
        self.since = try since.map { text throws(InvalidAction) in
            let text = text.trimmed
            guard
                let time = Timestamp(timeOrDate: text)
                    ?? TimeSpan(text).map({ now - $0 })
            else {
                throw InvalidAction("`since` takes a time such as 2027-06-01T14:00:00Z, a date, or a span such as 2h")
            }
            guard time <= now + .clockSkew else { throw InvalidAction("`since` lies in the future; it is now \(now)") }
            return time
        }
    }
}

/// The changes that an operator makes about abuse.
extension SupportActions {
    package static let usualQuiet: TimeSpan = .days(7)

    private var abuse: AbuseState { installs.abuse.state }

    /// Gives the block with what it costs. With `isPreview`, nothing is changed.
    package func block(_ order: BlockOrder, isPreview: Bool) async throws -> JSON {
        var block = Block(order.link, since: order.since, until: order.span.map { now + $0 }, by: author.name, at: now)
        try await installs.abuse.catchUp(at: now)
        let (all, completeFrom) = try await installs.index.installs(of: order.link)
        let samples = try await installs.loop.map((Array(all.suffix(20)) + all.prefix(20)).compactMap(\.install)) {
            try await store.install($0.description)?.install
        }
        try await abuse.complete(&block, samples: samples.compactMap { $0 }, in: store)
        let answer = cost(of: block, among: all, completeFrom: completeFrom, isPreview: isPreview)
        guard !isPreview else { return answer }
        try await store.confirmed {
            var hasRoom = false
            try await abuse.rule(in: store) { hasRoom = $0.add(block) }
            guard hasRoom else { throw InvalidAction("there are \(Rulings.capacity) blocks already; lift some") }
            let terms = [block.since.map { "since \($0)" }, block.until.map { "until \($0)" }].compactMap { $0 }
            try await record(.blocked, [block.target], detail: (["block \(block.id)"] + terms).joined(separator: " "))
        }
        return answer
    }

    private func cost(of block: Block, among all: [EnrolmentIndex.Entry], completeFrom: Timestamp, isPreview: Bool)
        -> JSON
    {
        let covered = all.filter { block.covers(enrolmentAt: $0.at) }
        let suspects = Set(abuse.findings.open(at: now).flatMap { $0.members.lazy.map(\.install.short) })
        let suspected = covered.count { suspects.contains($0.short) }
        let week = max(completeFrom, now - .days(7))
        let usual = all.count { $0.at >= week && !suspects.contains($0.short) }
        var uncounted: [String] = []
        if block.link.isKey, block.covers(enrolmentAt: completeFrom - .milliseconds(1)) {
            uncounted.append(
                "Installs that enrolled before \(completeFrom), under an earlier release or by import, are not counted."
            )
            if !block.knowsEarlierInstalls {
                uncounted.append(
                    "Those of release 0.2.0 are not refused until the next attempt under this key shows their serials."
                )
            }
        } else if block.covers(enrolmentAt: completeFrom - .milliseconds(1)) {
            uncounted.append(
                "No network is known of installs that enrolled before \(completeFrom), so they are neither refused nor counted."
            )
        }
        return block.json.adding(
            .of([
                "dry_run": isPreview, "installs": covered.count, "suspected": suspected,
                "unsuspected": covered.count - suspected, "spared": all.count - covered.count,
                "usual_per_day": usual * 86400 / max(86400, (now - week).seconds), "uncounted": uncounted,
            ]))
    }

    /// False if no such block is in force.
    package func unblock(_ id: String) async throws -> Bool {
        try await store.confirmed {
            var lifted: Block?
            try await abuse.rule(in: store) { lifted = $0.lift(id: id, at: now) }
            guard let lifted else { return false }
            try await record(.unblocked, [lifted.target], detail: "block \(lifted.id)")
            return true
        }
    }

    /// Lifts a finding's signal, and keeps it from being raised on that link for `span`. Nil if it has ended.
    package func dismiss(_ id: String, for span: TimeSpan) async throws -> Finding? {
        guard span <= .days(3650) else { throw InvalidAction("a link stays quiet for 3650d at most") }
        try await installs.abuse.catchUp(at: now)
        guard let finding = abuse.findings.finding(id: id, at: now) else { return nil }
        try await store.confirmed {
            var hasRoom = false
            try await abuse.rule(in: store) { hasRoom = $0.dismiss(finding, until: now + span, at: now) }
            guard hasRoom else {
                throw InvalidAction("\(Rulings.capacity) links are quiet already; change `signals` instead")
            }
            try await record(
                .dismissed, [.many("finding \(finding.id)")],
                detail: "\(finding.signal.rawValue) on \(finding.members.count) installs, quiet for \(span)")
        }
        return finding
    }

    /// As `X-Attest-Report` does, for what the API learns when no request is at hand. False for an unknown install.
    package func report(_ given: String, as label: String) async throws -> Bool {
        guard installs.policy.signals.enabled.has(.reported) else {
            throw InvalidAction("the policy's `signals` turns `reported` off")
        }
        guard let id = Install.canonicalID(given), let install = try await store.install(id)?.install else {
            return false
        }
        try await store.confirmed {
            try await installs.abuse.catchUp(at: now)
            installs.abuse.report(id, of: install.app, as: label, at: now)
            guard let known = InstallID(id), abuse.findings.signals(on: known, at: now).has(.reported) else {
                throw InvalidAction(
                    "an earlier report of this install was dismissed, and it is still quiet; revoke it instead")
            }
            try await installs.abuse.catchUp(at: now)
            try await record(.reported, [.install(id)])
        }
        return true
    }
}

extension Block {
    fileprivate var target: AuditEntry.Target { .many("\(link.kind) \(link.value)") }
}
