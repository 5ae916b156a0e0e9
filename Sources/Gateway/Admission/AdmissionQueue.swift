import Net
import Policy
import Primitives

/// Where new requests wait while their loop is behind, so that those already begun are finished first.
package final class AdmissionQueue {
    /// Below this lag a request begins at once.
    private static let longestLag: TimeSpan = .milliseconds(20)
    /// How many begin for each pass over the loop's ready tasks.
    private static let batchSizes: ClosedRange<Int> = 32...128
    /// How much new input is parsed in each pass, and the least that one connection's counts for.
    private static let bytesPerPass: Int = 384 << 10
    private static let smallestRead: Int = 1 << 10
    /// While shedding, how much more is parsed in each pass as it arrives, which makes its refusal cheaper.
    private static let bytesAtOnce: Int = 768 << 10
    /// Those who are shed together are told these waits in turn, so that they do not return together.
    private static let retryDelays: [TimeSpan] = (2...5).map(TimeSpan.seconds)
    private static let expiryInterval: TimeSpan = .milliseconds(20)

    private let loop: EventLoop
    private let clocks: Clocks
    private var shedder: LoadShedder<UnsafeContinuation<Bool, Never>> = LoadShedder()
    private var readers: ReadBacklog<UnsafeContinuation<Bool, Never>> = ReadBacklog()
    private var isDispatching: Bool = false
    private var arrivals: Int = 0
    private var bytesReadAtOnce: Int = 0
    private var shedCounts: [Int] = Priority.allCases.map { _ in 0 }
    /// Made once, since a refusal must cost as little as it can.
    private let failures: [[Failure]] = Priority.allCases.map { priority in
        retryDelays.map {
            Failure(
                .overloaded, "shed_" + priority.name, "the gateway has more requests than it can serve", retryAfter: $0)
        }
    }

    package init(on loop: EventLoop, clocks: Clocks) {
        self.loop = loop
        self.clocks = clocks
    }

    private var now: Deadline { clocks.queueTime(loop) }

    package var isNeeded: Bool { isDispatching || clocks.lag(loop) > Self.longestLag }
    var isShedding: Bool { isDispatching && shedder.isShedding }

    package var metrics: MetricsRegistry {
        var metrics = MetricsRegistry()
        metrics.add(.queuedRequests, [], shedder.count)
        for priority in Priority.allCases { metrics.add(.shedRequests, [priority.name], shedCounts[priority.rawValue]) }
        return metrics
    }

    /// Even refusing has a cost, so a flood is read only so fast. The rest waits in the sockets. True if the
    /// input is late by now.
    func waitToRead(_ byteCount: Int, since: Deadline) async -> Bool {
        startDispatching()
        return await withUnsafeContinuation {
            readers.add($0, byteCount: max(byteCount, Self.smallestRead), since: since)
        }
    }

    func mayReadAtOnce(_ byteCount: Int) -> Bool {
        guard isShedding, bytesReadAtOnce < Self.bytesAtOnce else { return false }
        bytesReadAtOnce += max(byteCount, Self.smallestRead)
        return true
    }

    func refusalOnArrival(of holder: FairShare.Holder, _ priority: Priority, isLate: Bool) -> Failure? {
        guard !shedder.acceptsOnArrival(holder, priority, isLate: isLate, at: now) else { return nil }
        arrivals += 1
        return shed(priority)
    }

    func waitForTurn(as holder: FairShare.Holder, _ priority: Priority) async throws(Failure) {
        arrivals += 1
        if shedder.hasRoom(for: holder, priority, at: now) {
            startDispatching()
            if await withUnsafeContinuation({ shedder.add($0, for: holder, priority, at: now) }) { return }
        }
        throw shed(priority)
    }

    private func shed(_ priority: Priority) -> Failure {
        shedCounts[priority.rawValue] += 1
        return failures[priority.rawValue][shedCounts[priority.rawValue] % Self.retryDelays.count]
    }

    private func startDispatching() {
        if !isDispatching { loop.spawn { [self] in await dispatch() } }
        isDispatching = true
    }

    private func dispatch() async {
        var expiryDue = now
        while shedder.count > 0 || !readers.isEmpty {
            if now >= expiryDue {
                for waiter in shedder.expire(at: now) { waiter.resume(returning: false) }
                expiryDue = now + Self.expiryInterval
            }
            // Refusing takes time too. A batch that grows with the arrivals keeps most of each pass for real work.
            let size = min(max(arrivals / 5, Self.batchSizes.lowerBound), Self.batchSizes.upperBound)
            arrivals = 0
            bytesReadAtOnce = 0
            for waiter in shedder.next(upTo: size, at: now) { waiter.resume(returning: true) }
            for (waiter, isLate) in readers.next(upTo: Self.bytesPerPass, at: now) {
                waiter.resume(returning: isLate)
            }
            await Task.yield()
        }
        isDispatching = false
    }
}
