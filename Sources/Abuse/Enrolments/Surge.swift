import Primitives

#if canImport(Darwin)
    import Darwin
#else
    import Glibc
#endif

/// Says which of a link's latest enrolments belong to a surge: a run in which its share of the platform's enrolments is
/// far above its past. Shares are blind to a launch day, which multiplies every link alike.
struct Surge {
    static let longestRun: Int = 256
    private static let shortestRun: Int = 16
    /// For a link that has surged within the day, so that a pause gains an attacker little.
    private static let shortestRepeat: Int = 4
    /// A surge goes on while this many of the latest are still too many.
    private static let tail: Int = 12
    /// A surge always goes on after the one, and ends after the other unless it is slow anyway.
    private static let briefPause: TimeSpan = .minutes(1)
    private static let longestPause: TimeSpan = .minutes(15)
    /// As a natural logarithm: chance at the tolerated share gives such a run once in a million.
    private static let leastSurprise: Double = 14
    /// How much more a run must show where it is held against the past itself.
    private static let driftSurprise: Double = 4
    /// A link below this share is never a surge, however rare it was.
    private static let leastShare: Double = 0.001

    /// The link's enrolments, newest first.
    private let latest: [RecentEnrolments.Numbered]
    private let past: Double
    private let tolerated: Double
    /// A run with this share is too far from the past for any drift, so it need only be shown not to be chance.
    private let overwhelming: Double

    /// The link's odds may rise to `factor` times its past.
    init(in latest: [RecentEnrolments.Numbered], pastShare: Double, factor: Double) {
        self.latest = latest
        func share(atOdds factor: Double) -> Double {
            max(Self.leastShare, factor * pastShare / (1 - pastShare + factor * pastShare))
        }
        (past, tolerated, overwhelming) = (share(atOdds: 1), share(atOdds: factor), share(atOdds: 5 * factor))
    }

    /// How many of the latest are to be marked, where the one at `marked` and some before it are already.
    func count(markedAt marked: Int?) -> Int {
        guard tolerated < 1 else { return 0 }
        if let marked, goesOn(from: marked) { return marked }
        let runs = 1..<(marked ?? latest.count) + 1
        guard var run = runs.lazy.map({ ($0, surprise(ofLatest: $0)) }).max(by: { $0.1 < $1.1 })?.0 else { return 0 }
        // Those who came before a long silence are no part of it, though nobody else enrolled in between.
        run = (max(4, run / 2)..<max(4, run)).first { gap(before: $0) > max(5000, 30 * meanGap(in: 0..<$0)) } ?? run
        let isLongEnough = run >= (marked == nil ? Self.shortestRun : Self.shortestRepeat)
        return isLongEnough && surprise(ofLatest: run) >= Self.leastSurprise ? run : 0
    }

    /// How many enrolled on the whole platform while the latest `count` did.
    func everyone(besideLatest count: Int) -> Int { latest[0].ordinal - latest[count - 1].ordinal + 1 }

    private func goesOn(from marked: Int) -> Bool {
        guard marked > 0, marked < Self.tail else { return false }
        let count = min(Self.tail, latest.count)
        let usual = 8 * meanGap(in: marked..<min(marked + Self.tail, latest.count))
        let pause = (1...marked).map(gap).max() ?? 0
        guard isAboveTolerated(latest: count), pause <= max(Self.longestPause.milliseconds, usual) else { return false }
        if pause <= max(Self.briefPause.milliseconds, usual) { return true }
        // After a pause that is new to it, the surge may be over, and the next one or two honest.
        return (marked..<min(Self.longestRun / 2, latest.count)).dropFirst().contains { 2 * gap(before: $0) >= pause }
            || marked >= 3 && isAboveTolerated(latest: marked)
    }

    private func isAboveTolerated(latest count: Int) -> Bool {
        Double(count) >= tolerated * Double(everyone(besideLatest: count))
    }

    /// The log-likelihood ratio of the run's own share to the tolerated one.
    private func surprise(ofLatest count: Int) -> Double {
        let all = Double(everyone(besideLatest: count))
        let share = Double(count) / all
        guard share > tolerated else { return 0 }
        func ratio(to expected: Double) -> Double {
            let ofOthers = share < 1 ? (1 - share) * log((1 - share) / (1 - expected)) : 0
            return all * (share * log(share / expected) + ofOthers)
        }
        // A popular link has little room above its tolerated share, and would need a long run to show it.
        return max(ratio(to: tolerated), share >= overwhelming ? ratio(to: past) - Self.driftSurprise : 0)
    }

    /// In milliseconds, between the latest `count` and the one before them.
    private func gap(before count: Int) -> Int { (latest[count - 1].entry.at - latest[count].entry.at).milliseconds }

    private func meanGap(in run: Range<Int>) -> Int {
        (latest[run.lowerBound].entry.at - latest[run.upperBound - 1].entry.at).milliseconds / max(1, run.count - 1)
    }
}
