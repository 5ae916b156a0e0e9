import AttestGateKit

/// Runs every task of the process on one thread, so a run repeats exactly. When none can run, time jumps to the next
/// timer. It takes over Swift's global executor, so it belongs in a process of its own.
final class SimulatedTime: SerialExecutor, @unchecked Sendable {
    private struct Timer {
        let id: Int
        let at: TimeInterval
        let continuation: CheckedContinuation<Void, any Error>
    }

    private typealias Enqueue = @convention(thin) (UnownedJob) -> Void
    private typealias Hook = @convention(thin) (UnownedJob, Enqueue) -> Void

    static let shared = SimulatedTime()

    private(set) var now: TimeInterval = 0
    private var jobs: [UnownedJob] = []
    private var timers: [Timer] = []
    private var count = 0
    private var isDone = false

    func enqueue(_ job: UnownedJob) { jobs.append(job) }

    /// False if `work` hangs: nothing is left that could end its wait.
    func run(_ work: @escaping @Sendable () async -> Void) -> Bool {
        let hook = dlsym(dlopen(nil, RTLD_LAZY), "swift_task_enqueueGlobal_hook").assumingMemoryBound(to: Hook?.self)
        hook.pointee = { job, _ in SimulatedTime.shared.enqueue(job) }
        defer { hook.pointee = nil }
        Task.detached {
            await work()
            self.isDone = true
        }
        while !isDone {
            if !jobs.isEmpty {
                jobs.removeFirst().runSynchronously(on: asUnownedSerialExecutor())
                continue
            }
            guard let next = timers.indices.min(by: { timers[$0].at < timers[$1].at }) else { return false }
            now = timers[next].at
            timers.remove(at: next).continuation.resume()
        }
        return true
    }

    func sleep(_ seconds: TimeInterval) async throws {
        try Task.checkCancellation()
        count += 1
        let id = count
        try await withTaskCancellationHandler {
            try await withCheckedThrowingContinuation {
                timers.append(Timer(id: id, at: now + max(seconds, 0), continuation: $0))
            }
        } onCancel: {
            if let index = timers.firstIndex(where: { $0.id == id }) {
                timers.remove(at: index).continuation.resume(throwing: CancellationError())
            }
        }
    }
}
