/// A first-come lock that is held across suspensions. It keeps assertions in the order of their counters.
actor AsyncMutex {
    private var isLocked: Bool = false
    private var waiting: [(id: UUID, turn: CheckedContinuation<Void, any Error>)] = []

    /// `timeout` limits the wait, not `body`.
    nonisolated func withLock<Value>(within timeout: TimeInterval, _ body: () async throws -> Value) async throws
        -> Value
    {
        try await lock(within: timeout)
        do {
            try Task.checkCancellation()
            let value = try await body()
            await unlock()
            return value
        } catch {
            await unlock()
            throw error
        }
    }

    private func lock(within timeout: TimeInterval) async throws {
        guard isLocked else {
            isLocked = true
            return
        }
        let id = UUID()
        let timer = Task {
            try await Task.sleep(for: .seconds(timeout))
            giveUp(id, with: AttestGateError.timedOut)
        }
        defer { timer.cancel() }
        try await withTaskCancellationHandler {
            try await withCheckedThrowingContinuation { waiting.append((id, $0)) }
        } onCancel: {
            Task { await self.giveUp(id, with: CancellationError()) }
        }
    }

    private func giveUp(_ id: UUID, with error: any Error) {
        guard let index = waiting.firstIndex(where: { $0.id == id }) else { return }
        waiting.remove(at: index).turn.resume(throwing: error)
    }

    private func unlock() {
        if waiting.isEmpty { isLocked = false } else { waiting.removeFirst().turn.resume() }
    }
}
