import Net
import Primitives

/// Keeps one loop's view current, and holds commands while what they need is down, until the fault is `wait` old.
final class RedisWatch {
    /// The part of Redis that must be up.
    enum Need {
        /// Enough to know the epoch. The last marker of a shard that is down stands in for it.
        case epoch
        case key(String)
        case node(HostPort)
        case everyShard
    }

    private final class Request {
        let need: Need
        let done: Waiter
        var isOver: Bool = false

        init(for need: Need, on loop: EventLoop) {
            self.need = need
            done = Waiter(on: loop)
        }

        func end() {
            isOver = true
            done.fire()
        }
    }

    /// After this long, a refresh is looked at for whose fault the delay is.
    private static let slowRefresh: TimeSpan = .milliseconds(1500)

    private(set) var view: RedisView?

    private let loop: EventLoop
    private let discovery: RedisDiscovery
    private let settings: RedisTarget
    private let clock: ClockWatch
    /// The clock's steps back for which the epoch has been ended.
    private var settledSteps: Int = 0
    /// Those who wait for the refresh that is under way, and those who need one that begins after now.
    private var waiting: [Request]?
    private var waitingForNext: [Request] = []
    /// Those who wait for a fault to end.
    private var held: [Request] = []
    /// Set while no view can be made.
    private var outage: RedisFault?
    private var isMending: Bool = false
    private var isClosed: Bool = false

    init(_ settings: RedisTarget, discovery: RedisDiscovery, on loop: EventLoop, clock: ClockWatch) {
        self.settings = settings
        self.discovery = discovery
        self.loop = loop
        self.clock = clock
    }

    func close() {
        isClosed = true
        discovery.close()
        releaseHeld()
    }

    /// The view, if all of it can be used with no waiting.
    var readyView: RedisView? {
        outage == nil && view?.isWhole == true && clock.stepsBack == settledSteps ? view : nil
    }

    /// A view in which what is needed is up. With `fresh`, it was made after this call began.
    func view(for need: Need, fresh: Bool = false) async throws -> RedisView {
        let began = loop.now
        var refreshes = 0
        while true {
            if isClosed { throw StoreUnavailable("the store was closed") }
            if let fault = fault(for: need) {
                try await outwait(fault, for: need, askedAt: began)
            } else if !fresh || refreshes > 0, let view, clock.stepsBack == settledSteps,
                view.shards(for: need).allSatisfy(\.link.isUsable)
            {
                return view
            } else {
                refreshes += 1
                guard refreshes <= 4 else { throw StoreUnavailable("Redis keeps closing its connections", age: .zero) }
                try await awaitRefresh()
            }
        }
    }

    // MARK: Faults

    /// The oldest that stands in the way.
    private func fault(for need: Need) -> RedisFault? {
        let ofShards = view?.shards(for: need).compactMap { view?.faults[$0.link.endpoint] ?? $0.link.stall } ?? []
        guard let oldest = ofShards.min(by: { $0.since < $1.since }) else { return outage }
        return outage.map { RedisFault($0.cause, since: min($0.since, oldest.since)) } ?? oldest
    }

    private func outwait(_ fault: RedisFault, for need: Need, askedAt began: Deadline) async throws {
        mend()
        let end = min(fault.since, began) + settings.wait
        // Nobody knows how long a store that was never reached has been down.
        guard view != nil, loop.now < end else { throw fault.refusal(at: loop.now) }
        guard held.count < RedisLink.maximumPending else {
            throw StoreUnavailable("too many commands await Redis", isOverload: true)
        }
        let request = Request(for: need, on: loop)
        held.append(request)
        _ = await request.done.wait(until: end)
        request.isOver = true
    }

    private func releaseHeld() {
        for request in held where !request.isOver && (isClosed || fault(for: request.need) == nil) { request.end() }
        held.removeAll(where: \.isOver)
    }

    /// Looks again and again until all is up, so that no command has to find out for itself.
    private func mend() {
        guard !isMending else { return }
        isMending = true
        loop.spawn { [self] in
            while !isClosed, let fault = fault(for: .everyShard) {
                let pause = min(max((loop.now - fault.since).milliseconds / 20, 25), 500)
                await loop.sleep(TimeSpan.milliseconds(pause).jittered)
                if !isClosed { try? await awaitRefresh() }
                releaseHeld()
            }
            isMending = false
        }
    }

    // MARK: Refreshing

    /// Waits for the end of a refresh that begins after now, whatever it finds.
    private func awaitRefresh() async throws {
        let began = loop.now
        let request = Request(for: .epoch, on: loop)
        waitingForNext.append(request)
        refresh()
        _ = await request.done.wait(until: began + Self.slowRefresh)
        var wasSilent = false
        // A refresh takes several round trips, so a slow one is an outage only if some node is silent.
        while !request.isOver {
            if outage != nil { return }
            let isSilent = discovery.silence() >= .milliseconds(800)
            guard !loop.isOverloaded, loop.now - began < RedisLink.longestWait || isSilent else {
                throw StoreUnavailable("the gateway is too busy to hear Redis", isOverload: true)
            }
            if isSilent, wasSilent, loop.now - began >= settings.wait {
                throw StoreUnavailable("Redis does not answer", age: loop.now - began)
            }
            wasSilent = isSilent
            _ = await request.done.wait(until: loop.now + .milliseconds(100))
        }
    }

    private func refresh() {
        guard waiting == nil else { return }
        waiting = waitingForNext
        waitingForNext = []
        loop.spawn { [self] in
            let began = loop.now
            do {
                let shards = try await discovery.shards(after: view)
                let now = clock.now()
                let steps = clock.stepsBack
                view = try await RedisView(
                    shards, settings: settings, after: view, endingEpoch: steps != settledSteps, at: now, on: loop)
                settledSteps = steps
                outage = nil
            } catch { outage = RedisFault(error, since: outage?.since ?? began) }
            if isClosed { discovery.close() }
            if outage != nil || isClosed {
                waiting = (waiting ?? []) + waitingForNext
                waitingForNext = []
            }
            for request in waiting.take() ?? [] { request.end() }
            releaseHeld()
            if fault(for: .everyShard) != nil { mend() }
            if !waitingForNext.isEmpty { refresh() }
        }
    }
}

extension RedisView {
    fileprivate func shards(for need: RedisWatch.Need) -> [Shard] {
        switch need {
        case .epoch: shards.count == 1 ? shards : []
        case .key(let key): [shard(for: key)]
        case .node(let endpoint): shards.filter { $0.link.endpoint == endpoint }
        case .everyShard: shards
        }
    }
}
