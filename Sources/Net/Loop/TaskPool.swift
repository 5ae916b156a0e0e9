/// One loop's finished tasks, kept for the next piece of work. Starting a task costs five allocations.
final class TaskPool {
    private static let maximumIdle: Int = 256

    private final class Runner {
        var work: (() async -> Void)?
        var wakeUp: UnsafeContinuation<Void, Never>?
    }

    private var idle: [Runner] = []

    func run(_ work: @escaping () async -> Void, on loop: EventLoop) {
        let runner = idle.popLast() ?? Runner()
        runner.work = work
        if let sleeping = runner.wakeUp.take() { return sleeping.resume() }
        let bound = LoopBound((self, runner), on: loop)
        Task.detached(executorPreference: loop) { await bound.value.0.serve(as: bound.value.1) }
    }

    private func serve(as runner: Runner) async {
        while true {
            await runner.work?()
            runner.work = nil
            guard idle.count < Self.maximumIdle else { return }
            await withUnsafeContinuation {
                runner.wakeUp = $0
                idle.append(runner)
            }
        }
    }
}
