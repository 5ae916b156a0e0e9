/// Keeps an install enrolled and its token fresh. Make one for each gateway, and keep it.
public actor AttestGate {
    private struct Attempt {
        let id: UUID
        let task: Task<Void, Never>
        let startedAt: TimeInterval
        /// Set once it has had to back off.
        var failure: Failure?
    }

    /// The time after a failed attempt in which no other starts, so that requests cannot cause a storm of them.
    private struct Cooldown {
        let failure: Failure
        let failures: Int
        var until: TimeInterval
        /// The end of the gateway's `Retry-After`, which nothing cuts short.
        let notBefore: TimeInterval
    }

    private struct Waiter {
        let id: UUID
        let waitsForRetries: Bool
        let continuation: CheckedContinuation<Session, any Error>
    }

    /// What the client is doing now.
    public private(set) var state: AttestGateState = .idle {
        didSet { if state != oldValue { for observer in observers.values { observer.yield(state) } } }
    }

    let configuration: AttestGateConfiguration
    let platform: AttestGatePlatform
    let assertions: AsyncMutex = AsyncMutex()
    /// How far the gateway's clock is ahead of the user's; used only when every request is signed with App Attest.
    private(set) var clockError: TimeInterval = 0

    private var profiles: ProfileStore
    /// Whose session and attempt these are.
    private var slot: Profile.Slot?
    private var isEnabled: Bool
    private var session: Session?
    private var lastToken: String?
    /// False once a step-up was asked for. A sealed request starts no step-up, and the second factor may be sent after
    /// a renewal.
    private var isSealing: Bool = true
    private var need: Need = .token
    private var attempt: Attempt?
    private var cooldown: Cooldown?
    private var budget: RetryBudget
    private var waiters: [Waiter] = []
    private var observers: [UUID: AsyncStream<AttestGateState>.Continuation] = [:]
    private var retryTriggers: (any Sendable)?

    /// Nothing happens until `start` or the first request.
    public init(_ configuration: AttestGateConfiguration, platform: AttestGatePlatform) {
        self.configuration = configuration
        self.platform = platform
        profiles = ProfileStore(configuration, platform)
        isEnabled = configuration.isEnabled
        budget = RetryBudget(capacity: configuration.retryBudget)
    }

    // MARK: What the app can ask

    /// Gets a token in the background, so that the first request need not wait.
    public func start() { if session == nil { begin() } }

    /// `retryTriggers` lives as long as this client.
    func start(keeping retryTriggers: any Sendable) {
        self.retryTriggers = retryTriggers
        start()
    }

    /// The present state, and then each change.
    public func states() -> AsyncStream<AttestGateState> {
        let id = UUID()
        let (stream, observer) = AsyncStream.makeStream(of: AttestGateState.self, bufferingPolicy: .bufferingNewest(16))
        observers[id] = observer
        observer.onTermination = { [weak self] _ in Task { await self?.removeObserver(id) } }
        observer.yield(state)
        return stream
    }

    private func removeObserver(_ id: UUID) { observers[id] = nil }

    /// Switches to this user's own key, which is enrolled if it is new. Requests that are waiting are cancelled.
    /// For sign-out, pass nil: the key is kept for the user's return. The choice holds for later launches, and for the
    /// app's extensions.
    public func setUser(_ user: String?) {
        profiles.choose(user)
        _ = try? presentProfile()
        profiles.save()
    }

    /// The ID that `attestgate installs show` takes, for the present user. It is read from storage, and is nil before
    /// enrolment or while storage is locked.
    public var installID: String? { try? openStore().installID() }

    /// The largest body that is signed, for a stack that has to read a body first.
    public nonisolated var maximumSignedBody: Int { configuration.maximumSignedBody }

    /// Forgets the present user's key. The next request enrols a new one.
    public func reset() throws {
        abandon(with: CancellationError())
        do { try openStore().forget() } catch { throw configuration.publicError(error) }
    }

    /// A switch for the app's remote configuration. While off, the client calls neither the device nor the gateway's
    /// endpoints, and requests go with `X-Attest-Unavailable: disabled`.
    public func setEnabled(_ isEnabled: Bool) {
        guard isEnabled != self.isEnabled else { return }
        self.isEnabled = isEnabled
        if isEnabled { start() } else { abandon(with: Failure.unavailable("disabled")) }
    }

    /// Ends the back-off after a failure, as for a "Try again" button. The gateway's `Retry-After` still holds.
    public func retryNow() {
        guard let notBefore = cooldown?.notBefore else { return }
        cooldown?.until = notBefore
        begin()
    }

    /// Waits until requests can be signed, for `timeout` at most. Any number of callers share one attempt.
    public func waitUntilReady() async throws {
        do { _ = try await session(within: configuration.timeout, waitsForRetries: true) } catch {
            throw configuration.publicError(error)
        }
    }

    private func abandon(with error: any Error) {
        attempt?.task.cancel()
        attempt = nil
        session = nil
        lastToken = nil
        cooldown = nil
        need = .token
        state = .idle
        resumeWaiters(with: .failure(error)) { _ in true }
    }

    // MARK: What requests ask

    /// Without `waitsForRetries`, the caller gets the first failure, and its time limit counts from the start of the
    /// attempt, so that a slow one does not delay each request anew.
    func session(within limit: TimeInterval, waitsForRetries: Bool) async throws -> Session {
        guard isEnabled else { throw Failure.unavailable("disabled") }
        if configuration.isExtension { _ = try? presentProfile() }
        let now = platform.time.elapsed
        if let session, now < session.expiresAt {
            moveUpIfDue()
            if now >= session.renewAt { begin() }
            return session
        }
        begin()
        return try await outcome(within: limit, waitsForRetries: waitsForRetries)
    }

    /// Enrols anew because assertions fail. Other requests go on with `failed` meanwhile.
    func replacement(for failed: Session, within limit: TimeInterval, waitsForRetries: Bool) async throws -> Session {
        guard session?.id == failed.id else {
            return try await session(within: limit, waitsForRetries: waitsForRetries)
        }
        begin(.replacement(of: failed.install.installID))
        return try await outcome(within: limit, waitsForRetries: waitsForRetries)
    }

    /// Whether an install with evidence has taken the place of `refused`. Other requests go on meanwhile.
    func movesUp(from refused: Session, within limit: TimeInterval) async -> Bool {
        if let session, !session.isUnattested { return true }
        if let times = session?.moveUp ?? refused.moveUp, platform.time.elapsed >= times.earliestAt {
            begin(.betterTier)
        }
        return (try? await outcome(within: limit, waitsForRetries: true))?.isUnattested == false
    }

    /// Drops a session that has failed. Of many requests that report the same one, only the first counts.
    func discard(_ failed: Session, for need: Need) {
        guard session?.id == failed.id else { return }
        session = nil
        self.need = need
        begin()
    }

    /// From now on that session's requests are signed.
    func dropSeal(of sealed: Session) { if session?.id == sealed.id { session?.seal = nil } }

    func stopSealing() {
        isSealing = false
        session?.seal = nil
    }

    /// The gateway paused attestation in answer to a request's challenge.
    func pause(_ failure: Failure) {
        abandon(with: failure)
        try? openStore().recordPause(failure.retryAfter ?? 0)
        coolDown(after: failure)
    }

    /// An answer from the gateway shows that the device is online again.
    func retryIfOffline() { if cooldown?.failure.isOffline == true { retryNow() } }

    func syncClock(_ date: Date) { clockError = date.timeIntervalSince(platform.time.date) }

    func spendRetry() -> Bool { budget.spend(at: platform.time.elapsed) }

    // MARK: Waiting

    private func outcome(within limit: TimeInterval, waitsForRetries: Bool) async throws -> Session {
        guard let attempt else { throw cooldown?.failure ?? .timedOut }
        if let failure = attempt.failure, !waitsForRetries { throw failure }
        let seconds = waitsForRetries ? limit : limit - (platform.time.elapsed - attempt.startedAt)
        guard seconds > 0 else { throw timeoutFailure }
        let id = UUID()
        let timer = Task {
            try await platform.time.waitOutLimit(seconds)
            resumeWaiters(with: .failure(timeoutFailure)) { $0.id == id }
        }
        defer { timer.cancel() }
        return try await withTaskCancellationHandler {
            try await withCheckedThrowingContinuation {
                waiters.append(Waiter(id: id, waitsForRetries: waitsForRetries, continuation: $0))
            }
        } onCancel: {
            Task { await self.resumeWaiters(with: .failure(CancellationError())) { $0.id == id } }
        }
    }

    /// The failure that the attempt is backing off from is more useful to the caller than a timeout.
    private var timeoutFailure: Failure { attempt?.failure ?? .timedOut }

    private func resumeWaiters(with result: Result<Session, any Error>, where isChosen: @Sendable (Waiter) -> Bool) {
        let chosen = waiters.filter(isChosen)
        waiters.removeAll(where: isChosen)
        for waiter in chosen { waiter.continuation.resume(with: result) }
    }

    // MARK: Storage

    /// Drops whatever belongs to another install than the profile's.
    private func presentProfile() throws -> Profile {
        let profile = try profiles.present()
        if let slot, slot != profile.slot { abandon(with: CancellationError()) }
        slot = profile.slot
        return profile
    }

    private func openStore() throws -> InstallStore {
        InstallStore(configuration, platform, slot: try presentProfile().slot)
    }

    // MARK: Attempts

    private func makeEnroller(for id: UUID) throws -> Enroller {
        let profile = try presentProfile()
        profiles.save()
        var configuration = configuration
        configuration.appVersion = profile.appVersion
        return Enroller(
            configuration: configuration, platform: platform,
            store: InstallStore(configuration, platform, slot: profile.slot), assertions: assertions,
            retries: cooldown == nil
        ) { await self.update($0, failure: $1, for: id) }
    }

    private func moveUpIfDue() {
        if let dueAt = session?.moveUp?.dueAt, platform.time.elapsed >= dueAt { begin(.betterTier) }
    }

    private func begin(_ overriding: Need? = nil) {
        let now = platform.time.elapsed
        guard isEnabled, attempt == nil, now >= cooldown?.until ?? -.infinity else { return }
        let id = UUID()
        let enroller = Result { try makeEnroller(for: id) }
        let task = Task { [need, lastToken] in
            do {
                finish(
                    id, .success(try await enroller.get().obtainSession(for: overriding ?? need, lastToken: lastToken)))
            } catch {
                finish(id, .failure(Failure(error)))
            }
        }
        attempt = Attempt(id: id, task: task, startedAt: now)
    }

    private func update(_ state: AttestGateState, failure: Failure?, for id: UUID) {
        guard attempt?.id == id else { return }
        self.state = state
        guard let failure else { return }
        attempt?.failure = failure
        resumeWaiters(with: .failure(failure)) { !$0.waitsForRetries }
    }

    private func finish(_ id: UUID, _ result: Result<Session, Failure>) {
        guard let attempt, attempt.id == id else { return }
        self.attempt = nil
        let duration = platform.time.elapsed - attempt.startedAt
        switch result {
        case .success(let fresh):
            session = fresh
            if !isSealing { session?.seal = nil }
            lastToken = fresh.token?.text
            cooldown = nil
            need = .token
            state = .ready(tier: fresh.tier)
            configuration.onEvent?(AttestGateEvent(kind: .tokenObtained, detail: fresh.tier, duration: duration))
        case .failure(let failure):
            if failure.isPause || failure.isBan && session?.isUnattested == true { session = nil }
            // The fault that called for evidence may be over. If it is not, the gateway asks again.
            if need == .evidence { need = .renewal }
            coolDown(after: failure)
            configuration.onEvent?(AttestGateEvent(kind: .tokenFailed, detail: failure.reason, duration: duration))
        }
        resumeWaiters(with: result.map { session ?? $0 }.mapError { $0 }) { _ in true }
        if case .success = result { moveUpIfDue() }
    }

    /// The back-off stays under a minute, so that recovery is noticed soon. After a persistent failure it grows to an
    /// hour, unless a working session still needs its renewals.
    private func coolDown(after failure: Failure) {
        let now = platform.time.elapsed
        let failures = failure.reason == "needs_app" ? 0 : (cooldown?.failures ?? 0) + 1
        let isWorking = now < session?.expiresAt ?? -.infinity
        let limit: TimeInterval = failure.isPersistent && !isWorking ? 3600 : 25
        let notBefore = now + (failure.retryAfter ?? 0)
        let until = max(now + platform.time.backOff(failures: failures + 2, limit: limit), notBefore)
        cooldown = Cooldown(failure: failure, failures: failures, until: until, notBefore: notBefore)
        state = .failed(AttestGateError(failure.error))
    }
}
