import TestSupport

@testable import Abuse

/// Plays only a fleet's enrolments, on one ledger, with no evidence and no store. It is quick enough for many seeds.
struct LedgerRun {
    private let book = FindingBook()
    private let midnight = Timestamp(seconds: 20_000 * 86400)

    func play(_ fleet: Fleet) throws -> Scorecard {
        let ledger = EnrolmentLedger(findings: book)
        var card = Scorecard(fleet)
        var sweptAt = TimeSpan.zero
        for step in fleet.steps where step.action == .enrol {
            let (install, now) = (fleet.installs[step.install], midnight + step.at)
            guard let id = InstallID("install \(step.install)".sha256.base64URL),
                let network = Network(Fleet.address(in: step.network, host: 0))
            else { throw OperatorError("\(step) has no id or no network") }
            let (platform, key, isRemote) = Self.evidence(of: install.device)
            let entry = Enrolled(install: id, at: now, network: network, key: key?.number ?? 0)
            ledger.apply([.enrolled(entry, on: platform)], at: now)
            if let key {
                let cause =
                    isRemote
                    ? ledger.excess(under: key, on: platform, over: SignalSettings().sharedKey, at: now)
                    : ledger.surge(.sharedKey, at: key, on: platform, at: now)
                raise(.sharedKey, on: key, by: cause, at: now)
            }
            let crowd = ledger.surge(.crowdedNetwork, at: .network(network), on: platform, at: now)
            raise(.crowdedNetwork, on: .network(network), by: crowd, at: now)

            if case .attacker(let attack) = install.role,
                ![.sharedKey, .crowdedNetwork].contains(fleet.attacks[attack].signal)
            {
                continue
            }
            card.note(id, of: step.install)
            card.note(step, isStopped: !book.signals(on: id, at: now).isEmpty)
            if install.role.isAttacker { card.lookForAttacks(in: [book], at: step.at, now: now) }
            if step.at - sweptAt >= .hours(6) {
                sweptAt = step.at
                card.lookForMembers(in: book, now: now)
            }
        }
        card.lookForMembers(in: book, now: midnight + .days(4))
        return card
    }

    private func raise(_ signal: Signal, on link: Link, by cause: EnrolmentLedger.Cause?, at now: Timestamp) {
        for entry in (cause?.entries ?? []).reversed() {
            let member = Member(install: entry.install, at: entry.at, network: entry.network)
            _ = book.raise(Raised(signal: signal, link: link, member: member, at: now, detail: ""))
        }
    }

    private static func evidence(of device: Fleet.Device) -> (Platform, key: Link?, isRemote: Bool) {
        switch device {
        case .iPhone: (.apple, nil, false)
        case .browser: (.web, nil, false)
        case .debug: (.debug, nil, false)
        case .factory(let key): (.android, .attestationKey("key \(key)".sha256), false)
        case .remote(let key, _): (.android, .attestationKey("key \(key)".sha256), true)
        }
    }
}
