/// Lets one task at a time make an assertion and send it, so that counters arrive in order.
actor Turnstile {
    private var isTaken: Bool = false
    private var waiting: [(id: UUID, turn: CheckedContinuation<Void, any Error>)] = []

    /// `timeout` limits the wait, not `body`.
    nonisolated func inTurn<Value>(within timeout: TimeInterval, _ body: () async throws -> Value) async throws -> Value
    {
        try await enter(within: timeout)
        do {
            try Task.checkCancellation()
            let value = try await body()
            await leave()
            return value
        } catch {
            await leave()
            throw error
        }
    }

    private func enter(within timeout: TimeInterval) async throws {
        guard isTaken else {
            isTaken = true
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

    private func leave() {
        if waiting.isEmpty { isTaken = false } else { waiting.removeFirst().turn.resume() }
    }
}
