import CPOSIX
import CUV
import Primitives
import Synchronization

#if canImport(Darwin)
    private typealias ThreadID = pthread_t?
#else
    private typealias ThreadID = pthread_t
#endif

/// Starts a thread that nobody joins.
package func startThread(_ body: @escaping @Sendable () -> Void) throws {
    let thread = UnsafeMutablePointer<ThreadID>.allocate(capacity: 1)
    defer { thread.deallocate() }
    var options = uv_thread_options_t()
    options.flags = UV_THREAD_HAS_STACK_SIZE.rawValue
    options.stack_size = 4 << 20
    let start: uv_thread_cb = { argument in
        pthread_detach(pthread_self())
        Unmanaged<ThreadBody>.fromOpaque(argument.unsafelyUnwrapped).takeRetainedValue().run()
    }
    guard uv_thread_create_ex(thread, &options, start, Unmanaged.passRetained(ThreadBody(body)).toOpaque()) == 0
    else { throw OperatorError("cannot start a thread; raise the limit on processes") }
}

private final class ThreadBody {
    let run: () -> Void

    init(_ run: @escaping () -> Void) { self.run = run }
}

/// A bounded queue with a thread of its own, for work that blocks. The thread takes all that has gathered at once.
package final class WorkerThread<Item: Sendable>: @unchecked Sendable {
    private struct State {
        var items: [Item] = []
        var weight: Int = 0
        var isStopped: Bool = false
    }

    private let state: Mutex<State> = Mutex(State())
    private let doorbell: UnsafeMutablePointer<uv_sem_t> = .allocate(capacity: 1)
    private let capacity: Int

    package init(capacity: Int, work: @escaping @Sendable ([Item]) -> Void) throws {
        self.capacity = capacity
        uv_sem_init(doorbell, 0)
        try startThread { [self] in
            var isStopped = false
            while !isStopped {
                uv_sem_wait(doorbell)
                let taken = state.withLock { state in
                    defer {
                        state.items = []
                        state.weight = 0
                    }
                    return state
                }
                if !taken.items.isEmpty { work(taken.items) }
                isStopped = taken.isStopped
            }
        }
    }

    deinit {
        uv_sem_destroy(doorbell)
        doorbell.deallocate()
    }

    /// False when the queue is full or stopped. A loop wakes the thread at the end of its turn, once for all its items.
    package func submit(_ item: Item, weight: Int = 1) -> Bool {
        let isFirst: Bool? = state.withLock { state in
            guard !state.isStopped, state.weight + weight <= capacity else { return nil }
            state.items.append(item)
            state.weight += weight
            return state.items.count == 1
        }
        guard isFirst == true else { return isFirst != nil }
        if let loop = EventLoop.current { loop.atEndOfTurn(ring) } else { ring() }
        return true
    }

    /// Never under the lock, for which the woken thread would spin.
    private func ring() { uv_sem_post(doorbell) }

    /// The thread ends once it has done what is queued.
    package func stop() {
        state.withLock { $0.isStopped = true }
        ring()
    }
}
