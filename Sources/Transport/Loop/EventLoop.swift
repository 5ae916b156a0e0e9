import CPOSIX
import CUV
import Primitives
import Synchronization

/// A thread that runs one libuv loop, and the tasks that belong to it.
///
/// A task started here stays here, so the objects that it uses need no locks. Loops last as long as the process.
package final class EventLoop: TaskExecutor, @unchecked Sendable {
    let handle: UnsafeMutablePointer<uv_loop_t> = .allocate(capacity: 1)
    /// Every socket of this loop reads into this, and copies out at once.
    let readBuffer: UnsafeMutableBufferPointer<CChar> = .allocate(capacity: 65536)
    var timers: TimerHeap = TimerHeap()

    private let wakeUp: UnsafeMutablePointer<uv_async_t> = .allocate(capacity: 1)
    private let beforePoll: UnsafeMutablePointer<uv_prepare_t> = .allocate(capacity: 1)
    private let alarm: UnsafeMutablePointer<uv_timer_t> = .allocate(capacity: 1)
    private var alarmTime: Deadline = .never
    private let fromOtherThreads: Mutex<[UnownedJob]> = Mutex([])
    private var ready: [UnownedJob] = []
    private var running: [UnownedJob] = []
    private var endOfTurn: [() -> Void] = []

    private static let threadKey: pthread_key_t = {
        shim_ignore_write_signals()
        var key = pthread_key_t()
        pthread_key_create(&key, nil)
        return key
    }()

    package init() throws {
        guard uv_loop_init(handle) == 0, uv_async_init(handle, wakeUp, { owner($0, as: EventLoop.self).collect() }) == 0
        else { throw OperatorError("cannot start an event loop; raise the limit on open files") }
        uv_prepare_init(handle, beforePoll)
        uv_timer_init(handle, alarm)
        let this = Unmanaged.passRetained(self).toOpaque()
        (wakeUp.pointee.data, beforePoll.pointee.data, alarm.pointee.data) = (this, this, this)
        uv_prepare_start(beforePoll) { owner($0, as: EventLoop.self).turn() }
        try startThread { [self] in
            pthread_setspecific(Self.threadKey, Unmanaged.passUnretained(self).toOpaque())
            uv_run(handle, UV_RUN_DEFAULT)
        }
    }

    /// The cores that this process may use, counting its CPU affinity and a container's CPU quota.
    package static var availableCores: Int {
        let quota = ((try? File.read("/sys/fs/cgroup/cpu.max"))?.text.trimmed.pieces(" ") ?? []).compactMap { Int($0) }
        let cores = Int(uv_available_parallelism())
        return quota.count == 2 && quota[1] > 0 ? max(1, min(cores, (quota[0] + quota[1] - 1) / quota[1])) : cores
    }

    var isCurrent: Bool { pthread_getspecific(Self.threadKey) == Unmanaged.passUnretained(self).toOpaque() }

    /// The loop's time at the start of this turn.
    package var now: Deadline { Deadline(milliseconds: Int(uv_now(handle))) }

    package func enqueue(_ job: consuming ExecutorJob) {
        let job = UnownedJob(job)
        if isCurrent {
            ready.append(job)
        } else {
            fromOtherThreads.withLock { $0.append(job) }
            uv_async_send(wakeUp)
        }
    }

    /// Starts a task on this loop, from this loop.
    package func spawn(_ body: @escaping () async -> Void) {
        assert(isCurrent)
        let bound = LoopBound(body, on: self)
        Task.detached(executorPreference: self) { await bound.value() }
    }

    /// Runs `body` on this loop, from anywhere, and waits for its result.
    package func run<Value: Sendable>(_ body: @escaping @Sendable () async throws -> Value) async throws -> Value {
        try await Task.detached(executorPreference: self) { try await body() }.value
    }

    /// Runs `body` once all ready tasks have had their turn, which is the moment to send what they queued.
    package func atEndOfTurn(_ body: @escaping () -> Void) { endOfTurn.append(body) }

    package func sleep(_ span: TimeSpan) async { _ = await Signal(on: self).wait(until: now + span) }

    private func collect() {
        fromOtherThreads.withLock { jobs in
            ready += jobs
            jobs.removeAll(keepingCapacity: true)
        }
    }

    private func turn() {
        while !ready.isEmpty || !endOfTurn.isEmpty {
            if ready.isEmpty {
                let hooks = endOfTurn
                endOfTurn = []
                for hook in hooks { hook() }
            }
            swap(&ready, &running)
            for job in running { job.runSynchronously(on: asUnownedTaskExecutor()) }
            running.removeAll(keepingCapacity: true)
        }
        // An alarm that is set too early only rings for nothing, so it is rarely moved.
        guard let next = timers.earliest, next < alarmTime else { return }
        alarmTime = next
        uv_update_time(handle)
        uv_timer_start(alarm, { owner($0, as: EventLoop.self).ring() }, UInt64(max(0, (next - now).milliseconds)), 0)
    }

    private func ring() {
        alarmTime = .never
        while let signal = timers.first(dueAt: now) { signal.resume(inTime: false) }
    }
}

/// A value that belongs to one loop, in a wrapper that other threads may hold.
package struct LoopBound<Value>: @unchecked Sendable {
    package let loop: EventLoop
    private let stored: Value

    package init(_ value: Value, on loop: EventLoop) { (stored, self.loop) = (value, loop) }

    /// The value, for code that is already on its loop.
    package var value: Value {
        assert(loop.isCurrent)
        return stored
    }

    package func use<Result: Sendable>(_ body: @escaping @Sendable (Value) async throws -> Result) async throws
        -> Result
    {
        loop.isCurrent ? try await body(value) : try await loop.run { try await body(value) }
    }
}

/// The Swift object behind a libuv handle or request, whose first member is its `data` pointer.
func owner<Owner: AnyObject>(_ handle: UnsafeRawPointer?, as type: Owner.Type) -> Owner {
    Unmanaged<Owner>.fromOpaque(handle.unsafelyUnwrapped.load(as: UnsafeRawPointer.self)).takeUnretainedValue()
}

/// Closes a handle that retains its owner, then frees the handle and releases the owner.
func closeAndRelease(_ handle: UnsafeMutableRawPointer) {
    uv_close(handle.assumingMemoryBound(to: uv_handle_t.self), releaseHandle)
}

let releaseHandle: uv_close_cb = { handle in
    if let data = handle?.pointee.data { Unmanaged<AnyObject>.fromOpaque(data).release() }
    handle?.deallocate()
}

extension EventLoop {
    /// Runs `transform` on all items at once, on this loop, so that their store commands share round trips.
    /// Waits for all of them, and then throws the first failure.
    package func map<Item, Output>(_ items: [Item], _ transform: @escaping (Item) async throws -> Output) async throws
        -> [Output]
    {
        var (results, remaining) = ([Result<Output, any Error>?](repeating: nil, count: items.count), items.count)
        let done = Signal(on: self)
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
