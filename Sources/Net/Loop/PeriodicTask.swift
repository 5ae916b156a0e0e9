import Primitives

/// Runs a job again and again on a loop until it is stopped.
package final class PeriodicTask {
    private let waiter: Waiter
    package private(set) var isStopped: Bool = false

    /// `job` runs after `delay`, and says how long to wait before its next run.
    package init(on loop: EventLoop, after delay: TimeSpan = .zero, job: @escaping () async -> TimeSpan) {
        waiter = Waiter(on: loop)
        loop.spawn { [self] in
            var pause = delay
            while !isStopped {
                _ = await waiter.wait(until: loop.now + pause)
                if !isStopped { pause = max(await job(), .milliseconds(1)) }
            }
        }
    }

    package func stop() {
        isStopped = true
        waiter.fire()
    }
}
