import Gateway
import Policy
import Primitives
import Store

/// One loop's refusals: the latest ones, which can be read while the store is down, and a sample for the fleet.
package final class RefusalSample: TelemetrySink {
    /// How many refusals of one reason may still go to the store.
    private struct Allowance {
        static let burst: Int = 500
        static let perSecond: Int = 5

        var left: Int = Allowance.burst
        var second: Int

        mutating func take(at now: Int) -> Bool {
            left = min(Self.burst, left + max(0, now - second) * Self.perSecond)
            second = now
            guard left > 0 else { return false }
            left -= 1
            return true
        }
    }

    /// A second allowance, on which each install draws once a minute, so that a noisy one hides no other.
    private struct Reserve {
        private var allowance: Allowance
        private var minute: Int = 0
        private var installs: Set<String> = []

        init(second: Int) { allowance = Allowance(second: second) }

        mutating func take(for install: String, at second: Int) -> Bool {
            if minute != second / 60 { (minute, installs) = (second / 60, []) }
            guard !installs.contains(install), allowance.take(at: second) else { return false }
            installs.insert(install)
            return true
        }
    }

    private struct Cause: Hashable {
        let code: RefusalCode
        let reason: String
    }

    private static let maximumRecent: Int = 1000
    private static let maximumUnsent: Int = 5000

    package private(set) var recent: [AccessRecord] = []
    private var next: Int = 0
    private var unsent: [AccessRecord] = []
    private var allowances: [Cause: Allowance] = [:]
    private var reserves: [Cause: Reserve] = [:]
    /// One refusal for overload is kept each second, so that shedding stays cheap.
    private var lastOverloadSecond: Int = 0
    private var lastUnsampled: Timestamp = .distantPast
    private var appliedErasures: [Erasure] = []
    private let archive: RefusalArchive

    package init(store: any Store, clock: @escaping WallClock) { archive = RefusalArchive(store: store, clock: clock) }

    package func take(_ record: borrowing RequestRecord, of context: RequestContext) {
        guard let failure = record.failure else { return }
        let second = context.now.seconds
        if case .overloaded = failure.code {
            guard lastOverloadSecond != second else { return }
            lastOverloadSecond = second
        }
        let cause = Cause(code: failure.code, reason: failure.reason)
        var isSampled = allowances[cause, default: Allowance(second: second)].take(at: second)
        if !isSampled, let install = record.installID {
            isSampled = reserves[cause, default: Reserve(second: second)].take(for: install, at: second)
        }
        // A flood would only replace its own copies, many times a second.
        guard isSampled || exchange(&lastUnsampled, with: context.now) != context.now else { return }
        let refusal = AccessRecord(record, of: context)
        if recent.count < Self.maximumRecent {
            recent.append(refusal)
        } else {
            recent[next] = refusal
            next = (next + 1) % Self.maximumRecent
        }
        if isSampled, unsent.count < Self.maximumUnsent { unsent.append(refusal) }
    }

    /// Drops the refusals of those who have been deleted, and adds the sample to the store.
    package func publish() async throws {
        guard !recent.isEmpty || !unsent.isEmpty else { return }
        var sending = unsent
        unsent = []
        let erasures = try await archive.erasures()
        if case let news = erasures.filter({ !appliedErasures.contains($0) }), !news.isEmpty {
            recent = Array(recent[next...] + recent[..<next]).filter { !news.covers($0) }
            next = 0
        }
        appliedErasures = erasures
        sending.removeAll(where: erasures.covers)
        if !sending.isEmpty { try await archive.add(sending) }
    }
}

extension Array where Element == Erasure {
    fileprivate func covers(_ refusal: AccessRecord) -> Bool {
        covers(time: refusal.time, install: refusal.installID, path: refusal.path)
    }
}
