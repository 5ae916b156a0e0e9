import Primitives

/// One loop's tasks that are ready to run, in order.
final class JobQueue {
    private var waiting: [UnownedJob] = []
    private var taken: [UnownedJob] = []
    private var next: Int = 0
    /// In microseconds: the clock as last read, when the jobs in hand were taken, and how long those before them took.
    private var now: Int = 0
    private var passStarted: Int = 0
    private var lastPass: Int = 0
    private var wasIdle: Bool = true

    /// About how long a job waits between becoming ready and running, in microseconds.
    var lag: Int { max(lastPass, now - passStarted) }

    var isEmpty: Bool { next == taken.count && waiting.isEmpty }

    func add(_ job: UnownedJob) { waiting.append(job) }

    /// Runs jobs until none is left. False if it stopped because the monotonic clock had passed `end`.
    func run(on executor: UnownedTaskExecutor, from start: Int, until end: Int) -> Bool {
        now = max(now, start)
        defer { wasIdle = isEmpty }
        while !isEmpty {
            if next == taken.count {
                taken.removeAll(keepingCapacity: true)
                swap(&taken, &waiting)
                next = 0
                lastPass = wasIdle ? 0 : now - passStarted
                passStarted = now
                wasIdle = false
            }
            // Reading the clock after every job would show in the cheapest requests.
            let batch = taken[next...].prefix(4)
            next += batch.count
            for job in batch { job.runSynchronously(on: executor) }
            now = monotonicMicroseconds()
            if now > end { return false }
        }
        return true
    }
}
