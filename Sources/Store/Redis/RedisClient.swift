import Net
import Primitives

/// Sends each command to the node that serves its key, and keeps the view current through failures and resharding.
final class RedisClient {
    private(set) var view: RedisView?

    let loop: EventLoop
    let discovery: RedisDiscovery
    let settings: RedisTarget
    private let clock: ClockWatch
    /// The clock's steps back for which the epoch has been ended.
    private var settledSteps: Int = 0
    /// Those who wait for the refresh that is under way, and those who need one that begins after now.
    private var waiting: [ViewRequest]?
    private var waitingForNext: [ViewRequest] = []
    /// Set while Redis is known to be down. Commands then fail at once, so no queue grows.
    private var outage: (cause: any Error, failures: Int, retryAt: Deadline)?
    private var isClosed: Bool = false

    private final class ViewRequest {
        let done: Waiter
        var isAnswered: Bool = false

        init(on loop: EventLoop) { done = Waiter(on: loop) }
    }

    init(_ settings: RedisTarget, tls: TLSClient?, on loop: EventLoop, clock: ClockWatch) {
        self.loop = loop
        self.clock = clock
        self.settings = settings
        discovery = RedisDiscovery(settings, tls: tls, on: loop)
    }

    func close() {
        isClosed = true
        discovery.close()
    }

    /// A view made after this call began.
    func freshView(timeout: TimeSpan = .milliseconds(900)) async throws -> RedisView {
        if isClosed { throw StoreUnavailable("the store was closed") }
        if let outage, loop.now < outage.retryAt { throw outage.cause }
        let waiter = ViewRequest(on: loop)
        waitingForNext.append(waiter)
        refreshView()
        if await !waiter.done.wait(until: loop.now + timeout) { try await awaitOverdue(waiter) }
        guard let view, outage == nil else { throw outage?.cause ?? StoreUnavailable("Redis is gone") }
        return view
    }

    /// A refresh takes several round trips, so a slow one is an outage only if some node is silent.
    private func awaitOverdue(_ request: ViewRequest) async throws {
        let end = loop.now + RedisLink.longestWait
        var wasSilent = false
        while !request.isAnswered {
            if let outage { throw outage.cause }
            guard !loop.isOverloaded, loop.now < end else {
                throw StoreUnavailable("the gateway is too busy to hear Redis", isOverload: true)
            }
            let isSilent = discovery.silence() >= .milliseconds(800)
            if isSilent, wasSilent { throw StoreUnavailable("Redis does not answer") }
            wasSilent = isSilent
            _ = await request.done.wait(until: loop.now + (isSilent ? RedisLink.readingPause : .milliseconds(100)))
        }
    }

    /// The present view, or a new one if its connections have just broken.
    func usableView() async throws -> RedisView {
        if let outage {
            if outage.retryAt <= loop.now { refreshView() }
            throw outage.cause
        }
        if let readyView { return readyView }
        if let frozen = view?.shards.first(where: \.link.hasTimedOut)?.link.failure {
            outage = (frozen, 0, loop.now)
            return try await usableView()
        }
        return try await freshView()
    }

    /// The view, if it can be used with no waiting.
    private var readyView: RedisView? {
        outage == nil && view?.isBroken == false && clock.stepsBack == settledSteps ? view : nil
    }

    /// After a failover the old primary may answer for a moment, and lack what the new one has. So this comes before
    /// an install is declared unknown.
    func confirmPrimaries() async throws {
        guard view?.shards.count != 1 || discovery.usesSentinel else { return }
        try await discovery.requireAgreement()
        _ = try await freshView()
    }

    private func refreshView() {
        guard waiting == nil, !isClosed else { return }
        waiting = waitingForNext
        waitingForNext = []
        loop.spawn { [self] in
            do {
                let shards = try await discovery.shards()
                let now = clock.now()
                let steps = clock.stepsBack
                view = try await RedisView(
                    shards, settings: settings, after: view, endingEpoch: steps != settledSteps, at: now, on: loop)
                settledSteps = steps
                outage = nil
            } catch {
                let failures = (outage?.failures ?? 0) + 1
                outage = (
                    error, failures,
                    loop.now + TimeSpan.milliseconds(25).backedOff(failures: failures, limit: .seconds(1))
                )
            }
            if isClosed { discovery.close() }
            if outage != nil {
                waiting = (waiting ?? []) + waitingForNext
                waitingForNext = []
            }
            for waiter in waiting.take() ?? [] {
                waiter.isAnswered = true
                waiter.done.fire()
            }
            if !waitingForNext.isEmpty { refreshView() }
        }
    }

    /// Runs a command on one key, and says in which epoch it ran. It is sent again only when Redis says that it did
    /// not run. `command` is given the view, and whether a script's text must be sent.
    func run(
        on key: String, epochChecked: Bool = false, _ command: (Epoch, _ loading: Bool) -> RedisCommand
    ) async throws -> (reply: RedisReply, epoch: Epoch) {
        if epochChecked { clock.now() }
        var view = if let readyView { readyView } else { try await usableView() }
        var askedLink: RedisLink? = nil
        var isLoading: Bool = false
        for _ in 0..<8 {
            let link = askedLink ?? view.link(for: key)
            let (reply, isMarkerIntact) = try await link.call(
                command(view.epoch, isLoading), epochChecked: epochChecked, asking: askedLink != nil)
            guard case .error(let message) = reply else {
                if epochChecked, !isMarkerIntact { return (reply, try await freshView().epoch) }
                // The marker may have been replaced while the command was queued.
                return (reply, epochChecked ? self.view?.epoch ?? view.epoch : view.epoch)
            }
            guard !epochChecked || isMarkerIntact || !message.hasPrefix("ASK ") else {
                // The node that redirects has lost keys, which the next node's marker would not show.
                view = try await freshView()
                askedLink = nil
                continue
            }
            let words = message.pieces(" ")
            switch words[0] {
            case "NOSCRIPT": isLoading = true
            case "ASK":
                askedLink = view.shards.map(\.link).first { "\($0.endpoint.host):\($0.endpoint.port)" == words.last }
                guard askedLink != nil else { throw StoreUnavailable("a slot is moving to a new Cluster node") }
            case "MOVED", "READONLY":
                view = try await freshView()
                askedLink = nil
            default: _ = try reply.checked()
            }
        }
        throw StoreUnavailable("the Cluster keeps redirecting")
    }

    func run(_ script: RedisScript, on key: String, epochChecked: Bool = false, _ arguments: any ByteSource...)
        async throws -> RedisReply
    {
        let arguments = arguments.map { Bytes($0.slice) }
        return try await run(on: key, epochChecked: epochChecked) { script.command(key, arguments, loading: $1) }.reply
    }

    func run(_ name: String, on key: String, _ arguments: String...) async throws -> RedisReply {
        var command = RedisCommand(name, key)
        for argument in arguments { command.add(argument) }
        return try await run(on: key) { _, _ in command }.reply
    }
}
