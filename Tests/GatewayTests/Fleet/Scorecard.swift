import Abuse
import TestSupport

/// What became of a fleet's attacks and of its honest installs.
struct Scorecard {
    private struct Score {
        var requests: [TimeSpan] = []
        var stopped = 0
        var latest: InstallID?
        var foundAt: TimeSpan?
    }

    let fleet: Fleet
    private var scores: [Score]
    private var numbers: [InstallID: Int] = [:]
    /// Those that were refused, or that have had a signal and so would have been.
    private var refused: Set<Int> = []
    var steppedUp = 0

    init(_ fleet: Fleet) {
        self.fleet = fleet
        scores = fleet.attacks.map { _ in Score() }
    }

    mutating func note(_ id: InstallID, of install: Int) {
        numbers[id] = install
        if case .attacker(let attack) = fleet.installs[install].role { scores[attack].latest = id }
    }

    /// True for a request that should have been stopped, or whose attack is not a finding yet.
    @discardableResult
    mutating func note(_ step: Fleet.Step, isStopped: Bool) -> Bool {
        guard case .attacker(let attack) = fleet.installs[step.install].role else {
            if isStopped { refused.insert(step.install) }
            return false
        }
        scores[attack].requests.append(step.at)
        if isStopped { scores[attack].stopped += 1 }
        return !isStopped || scores[attack].foundAt == nil
    }

    /// An attack is found once every replica has its finding.
    mutating func lookForAttacks(in books: [FindingBook], at time: TimeSpan, now: Timestamp) {
        for (place, attack) in fleet.attacks.enumerated() where scores[place].foundAt == nil {
            guard let id = scores[place].latest else { continue }
            if books.allSatisfy({ $0.signals(on: id, at: now).has(attack.signal) }) { scores[place].foundAt = time }
        }
    }

    /// A finding lasts a day, so this is needed oftener than that.
    mutating func lookForMembers(in book: FindingBook, now: Timestamp) {
        for member in book.open(at: now).flatMap(\.members) {
            if let install = numbers[member.install] { refused.insert(install) }
        }
    }

    func isInSurge(_ install: Int) -> Bool { fleet.attacks.contains { $0.covers(fleet.installs[install]) } }

    private var honest: [Int] { fleet.installs.indices.filter { fleet.installs[$0].role.isHonest } }
    private var wronged: [Int] { honest.filter { refused.contains($0) && !isInSurge($0) } }

    /// A slow attack makes only a few requests in its first minute, so its minute starts after a tenth of them.
    var misses: [String] {
        var found: [String] = []
        for (attack, score) in zip(fleet.attacks, scores) where !score.requests.isEmpty {
            if score.stopped * 10 < score.requests.count * 9 { found.append("\(attack.name): too few are stopped") }
            let start = attack.isBurst ? attack.start : score.requests[score.requests.count / 10]
            if score.foundAt.map({ $0 > start + .minutes(1) }) ?? true { found.append("\(attack.name): found late") }
        }
        return found + (wronged.count * 1000 < honest.count ? [] : ["too many honest installs are refused"])
    }

    var table: String {
        func row(_ name: String, _ cells: String...) -> String {
            name + String(repeating: " ", count: max(0, 38 - name.count))
                + cells.map { String(repeating: " ", count: max(1, 15 - $0.count)) + $0 }.joined()
        }
        var lines = [row("attack", "requests", "stopped", "found after")]
        for (attack, score) in zip(fleet.attacks, scores) where !score.requests.isEmpty {
            lines.append(
                row(
                    attack.name, "\(score.requests.count)",
                    "\(Double(score.stopped * 1000 / score.requests.count) / 10)%",
                    score.foundAt.map { "\(($0 - attack.start).seconds) s" } ?? "never"))
        }
        let inSurge = honest.count { refused.contains($0) } - wronged.count
        lines.append("honest installs: \(honest.count), refused: \(wronged.count)")
        lines.append(
            "also refused, having enrolled in a surge: \(inSurge), tried with step_up and passed: \(steppedUp)")
        return (lines + wronged.prefix(20).map { "  refused: \(fleet.installs[$0])" }).joined(separator: "\n")
    }
}
