import Policy
import Primitives
import Synchronization

/// One replica's copy of the fleet's findings, and which install is in which.
package final class FindingBook: Sendable {
    static let maximumFindings: Int = 20000
    static let maximumMembers: Int = 150_000
    /// A cause that goes on is told to the fleet again after this long.
    private static let repeatInterval: TimeSpan = .minutes(30)

    private static let surges: [Signal] = [.sharedKey, .crowdedNetwork]

    /// What a raise has changed.
    enum Change { case nothing, renewed, joined, opened }

    private struct State {
        var findings: [UInt64: Finding] = [:]
        /// The finding of each install and signal.
        var marks: [UInt64: UInt64] = [:]
        /// Until when each dismissed finding is not raised.
        var quiet: [UInt64: Timestamp] = [:]
        var lastDismissal: Timestamp = .distantPast
        /// When an install last joined a finding about enrolments.
        var lastSurge: Timestamp = .distantPast
        /// Those with `ownRequests`.
        var busy: Set<UInt64> = []

        static func mark(_ signal: Signal, _ install: InstallID) -> UInt64 {
            install.short & ~7 | UInt64(signal.number)
        }

        mutating func close(_ number: UInt64) {
            guard let finding = findings.removeValue(forKey: number) else { return }
            for member in finding.members { marks[Self.mark(finding.signal, member.install)] = nil }
        }

        mutating func raise(_ raised: Raised) -> Change {
            let number = raised.findingNumber
            guard raised.at > quiet[number] ?? .distantPast else { return .nothing }
            let mark = Self.mark(raised.signal, raised.member.install)
            for known in [number, marks[mark] ?? number] where findings[known].map({ $0.endsAt <= raised.at }) == true {
                close(known)
            }
            guard marks[mark] ?? number == number else { return .nothing }
            var change = findings[number] == nil ? Change.opened : marks[mark] == nil ? .joined : .nothing
            // Taken out, so that its members are not copied.
            var finding = findings.removeValue(forKey: number) ?? Finding(raised)
            let isNewLabel = raised.signal == .reported && raised.detail != finding.detail
            if change != .nothing {
                finding.members.append(raised.member)
                marks[mark] = number
                if surges.contains(raised.signal) { lastSurge = max(lastSurge, raised.at) }
            } else if isNewLabel || raised.at - finding.lastSeen >= repeatInterval {
                change = .renewed
            }
            if change != .nothing {
                finding.firstSeen = min(finding.firstSeen, raised.member.at)
                finding.lastSeen = max(finding.lastSeen, raised.at)
                if !raised.detail.isEmpty { finding.detail = raised.detail }
            }
            findings[number] = finding
            makeRoom()
            return change
        }

        /// A flood gives way to itself: its own signal's oldest findings go, or its own finding's oldest members.
        private mutating func makeRoom() {
            if findings.count > maximumFindings {
                let most =
                    Dictionary(grouping: findings.map { ($0, $1.signal, $1.lastSeen, $1.members.count) }, by: \.1)
                    .values.max { $0.count < $1.count } ?? []
                for old in most.sorted(by: { ($0.3, $0.2) < ($1.3, $1.2) }).prefix(most.count / 10 + 1) { close(old.0) }
            }
            guard marks.count > maximumMembers,
                let number = findings.max(by: { $0.value.members.count < $1.value.members.count })?.key,
                var finding = findings.removeValue(forKey: number)
            else { return }
            let count = finding.members.count / 10 + 1
            for member in finding.members.prefix(count) { marks[Self.mark(finding.signal, member.install)] = nil }
            finding.members.removeFirst(count)
            finding.dropped += count
            if !finding.members.isEmpty { findings[number] = finding }
        }

        mutating func delete(_ install: InstallID) {
            for signal in Signal.allCases {
                guard let number = marks.removeValue(forKey: Self.mark(signal, install)) else { continue }
                findings[number]?.members.removeAll { $0.install == install }
                if findings[number]?.members.isEmpty == true { close(number) }
            }
        }
    }

    private let state: Mutex<State> = Mutex(State())
    /// Rises whenever an install's signals may have changed.
    let generation: Atomic<Int> = Atomic(0)

    private func change(_ body: (inout State) -> Void) {
        state.withLock { body(&$0) }
        generation.add(1, ordering: .releasing)
    }

    // MARK: Changing

    func raise(_ raised: Raised) -> Change {
        let change = state.withLock { $0.raise(raised) }
        if change != .nothing { generation.add(1, ordering: .releasing) }
        return change
    }

    func delete(_ install: InstallID) { change { $0.delete(install) } }

    func adopt(_ dismissals: [Dismissal]) {
        change { state in
            state.quiet = Dictionary(dismissals.map { ($0.finding, $0.until) }) { max($0, $1) }
            for dismissal in dismissals {
                state.lastDismissal = max(state.lastDismissal, dismissal.at)
                if state.findings[dismissal.finding].map({ $0.openedAt <= dismissal.until }) == true {
                    state.close(dismissal.finding)
                }
            }
        }
    }

    func closeEnded(at now: Timestamp) {
        state.withLock { state in
            for number in state.findings.compactMap({ $1.endsAt <= now ? $0 : nil }) { state.close(number) }
        }
    }

    // MARK: Requests

    func countRequest(by install: InstallID, with signals: SignalSet) {
        state.withLock { state in
            for signal in signals.signals {
                guard let number = state.marks[State.mark(signal, install)] else { continue }
                state.findings[number]?.ownRequests += 1
                state.busy.insert(number)
            }
        }
    }

    /// Some of what this replica has counted. It comes back through the feed.
    func takeRequests(limit: Int, at now: Timestamp) -> [ActivityEvent] {
        state.withLock { state in
            state.busy.prefix(limit).compactMap { number in
                state.busy.remove(number)
                guard let count = state.findings[number]?.ownRequests, let total = state.findings[number]?.requests
                else { return nil }
                state.findings[number]?.ownRequests = 0
                return .requests(finding: number, count: count, total: total, at: now)
            }
        }
    }

    func addRequests(_ count: Int, total: Int, to number: UInt64, at time: Timestamp) {
        state.withLock { state in
            guard let known = state.findings[number]?.sharedRequests, state.findings[number]?.openedAt ?? time <= time
            else { return }
            state.findings[number]?.sharedRequests = max(known + count, total)
        }
    }

    // MARK: Reading

    package func signals(on install: InstallID, at now: Timestamp) -> SignalSet {
        state.withLock { state in
            var found: SignalSet = []
            guard !state.marks.isEmpty else { return found }
            for signal in Signal.allCases {
                guard let number = state.marks[State.mark(signal, install)], state.findings[number]?.endsAt ?? now > now
                else { continue }
                found.insert(SignalSet(signal))
            }
            return found
        }
    }

    /// Also where its finding has ended and is not closed yet.
    func has(_ signal: Signal, on install: InstallID) -> Bool {
        state.withLock { $0.marks[State.mark(signal, install)] != nil }
    }

    /// The place of the first of them that is in that finding.
    func firstIndex(with signal: Signal, on link: Link, in installs: some Collection<InstallID>, at now: Timestamp)
        -> Int?
    {
        let number = Finding.number(of: signal, on: link)
        return state.withLock { state in
            let open = [number, number | 1].filter { state.findings[$0]?.endsAt ?? now > now }
            guard !open.isEmpty else { return nil }
            return installs.enumerated().first {
                state.marks[State.mark(signal, $0.element)].map(open.contains) == true
            }?.offset
        }
    }

    /// For each, whether it enrolled in a surge that is not that finding.
    func areInSurges(_ installs: [InstallID], otherThan signal: Signal, on link: Link) -> [Bool] {
        let number = Finding.number(of: signal, on: link)
        return state.withLock { state in
            installs.map { install in
                Self.surges.contains { (state.marks[State.mark($0, install)] ?? number) & ~1 != number }
            }
        }
    }

    var lastSurge: Timestamp { state.withLock(\.lastSurge) }
    var lastDismissal: Timestamp { state.withLock(\.lastDismissal) }

    package func counts(at now: Timestamp) -> [(signal: Signal, count: Int)] {
        let open = state.withLock { $0.findings.values.compactMap { $0.endsAt > now ? $0.signal : nil } }
        return Signal.allCases.map { signal in (signal, open.count { $0 == signal }) }
    }

    /// Largest first.
    package func open(at now: Timestamp) -> [Finding] {
        state.withLock { Array($0.findings.values) }.filter { $0.endsAt > now }
            .sorted {
                ($0.members.count, $0.lastSeen, $0.link.number) > ($1.members.count, $1.lastSeen, $1.link.number)
            }
    }

    package func finding(id: String, at now: Timestamp) -> Finding? {
        UInt64(id: id).flatMap { number in state.withLock { $0.findings[number] } }.flatMap {
            $0.endsAt > now ? $0 : nil
        }
    }

    package func findings(of install: InstallID, at now: Timestamp) -> [Finding] {
        state.withLock { state in
            Signal.allCases.compactMap { state.marks[State.mark($0, install)].flatMap { state.findings[$0] } }
        }
        .filter { $0.endsAt > now }
    }
}
