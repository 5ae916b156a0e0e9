import CPOSIX
import CUV
import Primitives
import Synchronization

/// A thread that runs one libuv loop, and the tasks that belong to it.
///
/// A task started here stays here, so the objects that it uses need no locks. Loops last as long as the process.
package final class EventLoop: TaskExecutor, @unchecked Sendable {
    /// In microseconds.
    private static let longestTurn: Int = 1000

    let handle: UnsafeMutablePointer<uv_loop_t> = .allocate(capacity: 1)
    let batch: SocketBatch = SocketBatch()
    var timers: TimerHeap = TimerHeap()

    private let wakeUp: UnsafeMutablePointer<uv_async_t> = .allocate(capacity: 1)
    private let beforePoll: UnsafeMutablePointer<uv_prepare_t> = .allocate(capacity: 1)
    private let afterPoll: UnsafeMutablePointer<uv_check_t> = .allocate(capacity: 1)
    private let alarm: UnsafeMutablePointer<uv_timer_t> = .allocate(capacity: 1)
    private var alarmTime: Deadline = .never
    private let fromOtherThreads: Mutex<[UnownedJob]> = Mutex([])
    private let backlog: UnsafeMutablePointer<uv_idle_t> = .allocate(capacity: 1)
    private var behindSince: Deadline?
    private let jobs: JobQueue = JobQueue()
    private var endOfTurn: [() -> Void] = []
    private var senders: [Connection] = []
    private let spareTasks: TaskPool = TaskPool()

    private static let threadKey: pthread_key_t = {
        shim_ignore_write_signals()
        var key = pthread_key_t()
        pthread_key_create(&key, nil)
        return key
    }()

    package init(mayUseIOURing: Bool = true) throws {
        guard uv_loop_init(handle) == 0, uv_async_init(handle, wakeUp, { owner($0, as: EventLoop.self).collect() }) == 0
        else { throw OperatorError("cannot start an event loop; raise the limit on open files") }
        uv_prepare_init(handle, beforePoll)
        uv_check_init(handle, afterPoll)
        uv_timer_init(handle, alarm)
        uv_idle_init(handle, backlog)
        let this = Unmanaged.passRetained(self).toOpaque()
        wakeUp.pointee.data = this
        beforePoll.pointee.data = this
        afterPoll.pointee.data = this
        alarm.pointee.data = this
        uv_prepare_start(beforePoll) { owner($0, as: EventLoop.self).turn() }
        uv_check_start(afterPoll) { owner($0, as: EventLoop.self).receive() }
        try startThread { [self] in
            pthread_setspecific(Self.threadKey, Unmanaged.passUnretained(self).toOpaque())
            if mayUseIOURing { batch.openRing() }
            uv_run(handle, UV_RUN_DEFAULT)
        }
    }

    /// The cores that this process may use, counting its CPU affinity and a container's CPU quota.
    package static var availableCores: Int {
        let quota = ((try? File.read("/sys/fs/cgroup/cpu.max"))?.text.trimmed.pieces(" ") ?? []).compactMap { Int($0) }
        let cores = Int(uv_available_parallelism())
        return quota.count == 2 && quota[1] > 0 ? max(1, min(cores, (quota[0] + quota[1] - 1) / quota[1])) : cores
    }

    /// The one whose thread this is.
    static var current: EventLoop? {
        pthread_getspecific(threadKey).map { Unmanaged.fromOpaque($0).takeUnretainedValue() }
    }

    var isCurrent: Bool { pthread_getspecific(Self.threadKey) == Unmanaged.passUnretained(self).toOpaque() }

    /// Ask on the loop.
    package var usesIOURing: Bool { batch.hasRing }

    /// The loop's time at the start of this turn.
    package var now: Deadline { Deadline(milliseconds: Int(uv_now(handle))) }

    /// It has had more to do than it could for a while, so a missed deadline may be its own fault.
    package var isOverloaded: Bool { behindSince.map { now - $0 > .milliseconds(250) } ?? false }

    /// About how long a task that is ready waits before it runs.
    package var lag: TimeSpan { .milliseconds(jobs.lag / 1000) }

    package func enqueue(_ job: consuming ExecutorJob) {
        let job = UnownedJob(job)
        if isCurrent {
            jobs.add(job)
        } else {
            let isFirst = fromOtherThreads.withLock {
                $0.append(job)
                return $0.count == 1
            }
            if isFirst { uv_async_send(wakeUp) }
        }
    }

    /// Starts a task on this loop, from this loop.
    package func spawn(_ body: @escaping () async -> Void) {
        assert(isCurrent)
        spareTasks.run(body, on: self)
    }

    /// The same from anywhere.
    package func start(_ body: @escaping @Sendable () async -> Void) {
        if isCurrent { spawn(body) } else { Task.detached(executorPreference: self) { await body() } }
    }

    /// Runs `body` on this loop, from anywhere, and waits for its result.
    package func run<Value: Sendable>(_ body: @escaping @Sendable () async throws -> Value) async throws -> Value {
        try await Task.detached(executorPreference: self) { try await body() }.value
    }

    /// Runs `body` at the end of this turn, which is the moment to send what its tasks queued.
    package func atEndOfTurn(_ body: @escaping () -> Void) { endOfTurn.append(body) }

    func sendAtEndOfTurn(_ connection: Connection) { senders.append(connection) }

    package func sleep(_ span: TimeSpan) async { _ = await Waiter(on: self).wait(until: now + span) }

    private func collect() {
        fromOtherThreads.withLock { arrived in
            for job in arrived { jobs.add(job) }
            arrived.removeAll(keepingCapacity: true)
        }
    }

    /// Reads the sockets that are ready. What is answered on arrival leaves at once.
    func receive() {
        batch.receive()
        send()
    }

    private func send() {
        guard !senders.isEmpty else { return }
        for connection in senders { connection.sendDue(in: batch) }
        senders.removeAll(keepingCapacity: true)
        batch.send()
    }

    private var hasWork: Bool { !jobs.isEmpty || !endOfTurn.isEmpty || !senders.isEmpty }

    /// Runs ready tasks, and sends what they queued. A long backlog is worked off over many turns, so that sockets
    /// and timers are served meanwhile.
    private func turn() {
        let start = monotonicMicroseconds()
        var isInTime = true
        while isInTime, hasWork {
            isInTime = jobs.run(on: asUnownedTaskExecutor(), from: start, until: start + Self.longestTurn)
            send()
            let hooks = endOfTurn
            endOfTurn = []
            for hook in hooks { hook() }
        }
        if hasWork {
            // An idle handle keeps libuv from blocking.
            uv_idle_start(backlog) { _ in }
            if behindSince == nil {
                // From the end of this turn, or one stall would pass for a lasting overload.
                uv_update_time(handle)
                behindSince = now
            }
        } else if behindSince.take() != nil {
            uv_idle_stop(backlog)
        }
        // A timer that fires early costs only a wake-up, so it is moved only when it would fire late.
        guard let next = timers.earliest, next < alarmTime else { return }
        alarmTime = next
        uv_update_time(handle)
        uv_timer_start(alarm, { owner($0, as: EventLoop.self).ring() }, UInt64(max(0, (next - now).milliseconds)), 0)
    }

    private func ring() {
        alarmTime = .never
        while let waiter = timers.first(dueAt: now) { waiter.ring() }
    }
}

extension EventLoop {
    /// Runs `transform` on all items at once, on this loop, so that their store commands share round trips.
    /// Waits for all of them, and then throws the first failure.
    package func map<Item, Output>(_ items: [Item], _ transform: @escaping (Item) async throws -> Output) async throws
        -> [Output]
    {
        var results = [Result<Output, any Error>?](repeating: nil, count: items.count)
        var remaining = items.count
        let done = Waiter(on: self)
        for (index, item) in items.enumerated() {
            spawn {
                do { results[index] = .success(try await transform(item)) } catch { results[index] = .failure(error) }
                remaining -= 1
                if remaining == 0 { done.fire() }
            }
        }
        while remaining > 0 { _ = await done.wait(until: .never) }
        return try results.compactMap { try $0?.get() }
    }
}
