import Primitives

/// One loop's tasks that are ready to run, in order.
final class JobQueue {
    private var waiting: [UnownedJob] = []
    private var taken: [UnownedJob] = []
    private var next: Int = 0

    var isEmpty: Bool { next == taken.count && waiting.isEmpty }

    func add(_ job: UnownedJob) { waiting.append(job) }

    /// Runs jobs until none is left. False if it stopped because the monotonic clock had passed `end`.
    func run(on executor: UnownedTaskExecutor, until end: Int) -> Bool {
        while !isEmpty {
            if next == taken.count {
                taken.removeAll(keepingCapacity: true)
                swap(&taken, &waiting)
                next = 0
            }
            // Reading the clock after every job would show in the cheapest requests.
            let batch = taken[next...].prefix(4)
            next += batch.count
            for job in batch { job.runSynchronously(on: executor) }
            if monotonicMicroseconds() > end { return false }
        }
        return true
    }
}
