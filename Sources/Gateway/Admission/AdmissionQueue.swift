import Net
import Policy
import Primitives

/// Where new requests wait while their loop is behind, so that those already begun are finished first.
package final class AdmissionQueue {
    /// Below this lag a request begins at once.
    private static let longestLag: TimeSpan = .milliseconds(20)
    /// How many begin for each pass over the loop's ready tasks.
    private static let batchSizes: ClosedRange<Int> = 16...256
    private static let expiryInterval: TimeSpan = .milliseconds(20)

    private let loop: EventLoop
    private var shedder: LoadShedder<UnsafeContinuation<Bool, Never>> = LoadShedder()
    private var isDispatching: Bool = false
    private var arrivals: Int = 0
    private var shedCounts: [Int] = Priority.allCases.map { _ in 0 }
    /// Made once, since a refusal must cost as little as it can.
    private let failures: [Failure] = Priority.allCases.map {
        Failure(.overloaded, "shed_" + $0.name, "the gateway has more requests than it can serve")
    }

    package init(on loop: EventLoop) { self.loop = loop }

    var isNeeded: Bool { isDispatching || loop.lag > Self.longestLag }

    package var metrics: MetricsRegistry {
        var metrics = MetricsRegistry()
        metrics.add(.queuedRequests, [], shedder.count)
        for priority in Priority.allCases { metrics.add(.shedRequests, [priority.name], shedCounts[priority.rawValue]) }
        return metrics
    }

    func waitForTurn(as holder: FairShare.Holder, _ priority: Priority) async throws(Failure) {
        arrivals += 1
        if shedder.hasRoom(for: holder, priority, at: loop.now) {
            if !isDispatching { loop.spawn { [self] in await dispatch() } }
            isDispatching = true
            if await withUnsafeContinuation({ shedder.add($0, for: holder, priority, at: loop.now) }) { return }
        }
        shedCounts[priority.rawValue] += 1
        throw failures[priority.rawValue]
    }

    private func dispatch() async {
        var expiryDue = loop.now
        while shedder.count > 0 {
            if loop.now >= expiryDue {
                for waiter in shedder.expire(at: loop.now) { waiter.resume(returning: false) }
                expiryDue = loop.now + Self.expiryInterval
            }
            // Refusing takes time too. A batch that grows with the arrivals keeps most of each pass for real work.
            let size = min(max(arrivals / 4, Self.batchSizes.lowerBound), Self.batchSizes.upperBound)
            arrivals = 0
            for waiter in shedder.next(upTo: size, at: loop.now) { waiter.resume(returning: true) }
            await Task.yield()
        }
        isDispatching = false
    }
}
