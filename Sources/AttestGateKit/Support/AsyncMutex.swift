/// A first-come lock that is held across suspensions. It keeps assertions in the order of their counters.
actor AsyncMutex {
    private var isLocked: Bool = false
    private var waiting: [(id: UUID, turn: CheckedContinuation<Void, any Error>)] = []

    /// Throws if the lock is not free within `timeout`.
    func lock(within timeout: TimeInterval, on time: any AttestGateClock) async throws {
        guard isLocked else {
            isLocked = true
            return
        }
        let id = UUID()
        let timer = Task {
            try await time.waitOutLimit(timeout)
            giveUp(id, with: AttestGateError.timedOut)
        }
        defer { timer.cancel() }
        try await withTaskCancellationHandler {
            try await withCheckedThrowingContinuation { waiting.append((id, $0)) }
        } onCancel: {
            Task { await self.giveUp(id, with: CancellationError()) }
        }
    }

    /// Runs `body` for a caller that holds the lock, and then frees it.
    nonisolated func unlocking<Value>(after body: () async throws -> Value) async throws -> Value {
        do {
            let value = try await body()
            await unlock()
            return value
        } catch {
            await unlock()
            throw error
        }
    }

    private func giveUp(_ id: UUID, with error: any Error) {
        guard let index = waiting.firstIndex(where: { $0.id == id }) else { return }
        waiting.remove(at: index).turn.resume(throwing: error)
    }

    func unlock() {
        if waiting.isEmpty { isLocked = false } else { waiting.removeFirst().turn.resume() }
    }
}
