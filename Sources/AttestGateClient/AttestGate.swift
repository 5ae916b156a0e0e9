/// Keeps an install enrolled and its token fresh. Make one for each gateway, and keep it.
public actor AttestGate {
    /// What the client is doing now.
    public private(set) var state: State = .idle {
        didSet { if state != oldValue { for observer in observers.values { observer.yield(state) } } }
    }

    let configuration: Configuration
    let platform: Platform
    let assertions: AsyncMutex = AsyncMutex()
    /// How far the gateway's clock is ahead of the user's; used only when every request is signed with App Attest.
    private(set) var clockError: TimeInterval = 0

    private var user: String?
    private var session: Session?
    private var needsEvidence: Bool = false
    private var attempt: (id: UUID, task: Task<Void, Never>)?
    /// After a failed attempt, requests fail at once for a while, so that they cannot start a storm of new ones.
    private var rest: (error: AttestGateError, until: TimeInterval, failures: Int)?
    private var waiters: [UUID: CheckedContinuation<Session, any Error>] = [:]
    private var observers: [UUID: AsyncStream<State>.Continuation] = [:]

    /// Nothing happens until `start` or the first request.
    public init(_ configuration: Configuration, platform: Platform) {
        self.configuration = configuration
        self.platform = platform
        user = configuration.user
    }

    /// Enrols or renews in the background, so that the first request need not wait.
    public func start() { if session == nil { begin() } }

    /// The present state, and then each change.
    public func states() -> AsyncStream<State> {
        let id = UUID()
        let (stream, observer) = AsyncStream.makeStream(of: State.self, bufferingPolicy: .bufferingNewest(16))
        observers[id] = observer
        observer.onTermination = { [weak self] _ in Task { await self?.removeObserver(id) } }
        observer.yield(state)
        return stream
    }

    private func removeObserver(_ id: UUID) { observers[id] = nil }

    /// Switches to this user's own key, which is enrolled if it is new. Requests that are waiting are cancelled.
    public func setUser(_ user: String?) {
        guard user != self.user else { return }
        abandon()
        self.user = user
    }

    /// Forgets the present user's key, for sign-out. The next request enrols a new one.
    public func reset() throws {
        abandon()
        try enroller.forget()
    }

    private func abandon() {
        attempt?.task.cancel()
        attempt = nil
        session = nil
        rest = nil
        needsEvidence = false
        state = .idle
        for id in waiters.keys { resume(id, with: .failure(CancellationError())) }
    }

    /// Waits until requests can be signed. Any number of callers share one attempt.
    public func waitUntilReady() async throws { _ = try await currentSession() }

    func currentSession() async throws -> Session {
        let now = platform.time.elapsed
        if let session, now < session.expiresAt {
            if now >= session.renewAt { begin() }
            return session
        }
        begin()
        if attempt == nil, let rest { throw rest.error }
        let id = UUID()
        let timer = Task {
            try await Task.sleep(for: .seconds(configuration.timeout))
            resume(id, with: .failure(AttestGateError.timedOut))
        }
        defer { timer.cancel() }
        return try await withTaskCancellationHandler {
            try await withCheckedThrowingContinuation { waiters[id] = $0 }
        } onCancel: {
            Task { await self.resume(id, with: .failure(CancellationError())) }
        }
    }

    private func resume(_ id: UUID, with result: Result<Session, any Error>) {
        waiters.removeValue(forKey: id)?.resume(with: result)
    }

    enum Cure { case renew, reattest, enroll }

    /// Drops a session that has failed. Of many requests that report the same one, only the first counts.
    func discard(_ failed: Session, by cure: Cure) throws {
        guard session?.id == failed.id else { return }
        session = nil
        needsEvidence = cure == .reattest
        if cure == .enroll { try enroller.forget() }
    }

    func noteGatewayTime(_ date: Date) { clockError = date.timeIntervalSince(platform.time.date) }

    var enroller: Enroller { enroller(reportingFor: nil) }

    private func enroller(reportingFor id: UUID?) -> Enroller {
        Enroller(configuration: configuration, platform: platform, user: user, assertions: assertions) {
            await self.update($0, for: id)
        }
    }

    private func update(_ state: State, for id: UUID?) { if attempt?.id == id { self.state = state } }

    private func begin() {
        guard attempt == nil, platform.time.elapsed >= rest?.until ?? -.infinity else { return }
        let id = UUID()
        let withEvidence = needsEvidence
        let enroller = enroller(reportingFor: id)
        let task = Task {
            do { finish(id, .success(try await enroller.obtainSession(withEvidence: withEvidence))) } catch {
                finish(id, .failure(AttestGateError(error)))
            }
        }
        attempt = (id, task)
    }

    private func finish(_ id: UUID, _ result: Result<Session, AttestGateError>) {
        guard attempt?.id == id else { return }
        attempt = nil
        switch result {
        case .success(let fresh):
            session = fresh
            rest = nil
            needsEvidence = false
            state = .ready(tier: fresh.tier)
        case .failure(let error):
            var failures = (rest?.failures ?? 0) + 1
            var pause: TimeInterval?
            // A network that has come back should be noticed soon; a verdict will not change soon.
            var limit: TimeInterval = 15
            if case .refused(let refusal) = error {
                pause = refusal.retryAfter
                limit = 3600
            }
            if case .unavailable = error { limit = 3600 }
            if error == .needsApp { failures = 0 }
            rest = (
                error, platform.time.elapsed + backOff(failures: failures + 2, retryAfter: pause, limit: limit),
                failures
            )
            state = .failed(error)
        }
        for id in waiters.keys { resume(id, with: result.mapError { $0 }) }
    }
}
