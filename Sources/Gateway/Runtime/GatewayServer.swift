import HTTP
import Net
import Policy
import Primitives
import Store

/// A running gateway: its listeners, one worker on each loop, and the background jobs.
package final class GatewayServer: Sendable {
    private let services: Services
    private let workers: [LoopBound<Worker>]
    private let main: HTTPServer
    private let deciders: [HTTPServer]
    private let admin: HTTPServer?
    /// The policy at start-up, whose listeners, workers and store stay until a restart.
    private let first: Policy

    package var endpoint: HostPort { main.endpoint }
    package var adminEndpoint: HostPort? { admin?.endpoint }
    package var decisionEndpoints: [HostPort] { deciders.map(\.endpoint) }

    /// Binds the ports, opens the store and starts serving. Nothing is left open if that fails.
    package init(_ configuration: Configuration, loops: [EventLoop], log: Log, clock: @escaping WallClock = { .now })
        async throws
    {
        let policy = configuration.policy
        let services = Services(clock: clock, log: log)
        var listeners = [Listener]()
        var made = [LoopBound<Worker>]()
        do {
            for endpoint in [policy.listen] + policy.forwardAuth.map(\.listen)
                + [policy.admin?.listen].compactMap({ $0 })
            {
                listeners.append(try Listener(endpoint))
            }
            let source = try StoreSource(policy.store, role: .gateway, clock: clock)
            for loop in loops {
                made.append(
                    try await loop.run {
                        LoopBound(
                            Worker(
                                configuration, services: services, store: source.store(on: loop, clock: clock), on: loop
                            ), on: loop)
                    })
            }
            let warnings = try await made[0].use { try await Self.meetStore($0) }
            for warning in configuration.warnings(at: clock()) + warnings { log.warn("warning", warning) }
        } catch {
            for listener in listeners { listener.close() }
            await Self.stop(made)
            throw error
        }
        let workers = made
        self.services = services
        self.workers = workers
        first = policy

        let main = try await HTTPServer(
            listeners[0], settings: configuration.server, handlers: Self.handlers(workers) { $0 })
        var deciders: [HTTPServer] = []
        for (listener, settings) in zip(listeners.dropFirst(), policy.forwardAuth) {
            let handlers = try await Self.handlers(workers) { DecisionHandler($0, settings) }
            deciders.append(try await HTTPServer(listener, settings: configuration.decisionServer, handlers: handlers))
        }
        self.main = main
        self.deciders = deciders
        if let settings = policy.admin, let listener = listeners.last {
            let handlers = try await Self.handlers([workers[0]]) {
                AdminHandler($0, among: workers, listen: settings.listen, main: main)
            }
            var limits = ServerSettings()
            limits.maximumConnections = 256
            admin = try await HTTPServer(listener, settings: limits, handlers: handlers)
        } else {
            admin = nil
        }
        try await workers[0].use(Self.startJobs)
        log.event(
            "listening",
            [
                "address": endpoint.description, "admin": adminEndpoint?.description, "workers": loops.count,
                "version": attestgateVersion,
            ])
    }

    private static func meetStore(_ worker: Worker) async throws -> [String] {
        do {
            try await worker.services.watch.poll(worker.store)
            return try await worker.store.warnings()
        } catch {
            throw OperatorError(
                "\(error)" + ("\(error)".contains(";") ? "" : "; check that it is running, and the policy's `store`"))
        }
    }

    private static func handlers(
        _ workers: [LoopBound<Worker>], _ make: @escaping @Sendable (Worker) -> any HTTPHandler
    ) async throws -> [LoopBound<any HTTPHandler>] {
        var handlers: [LoopBound<any HTTPHandler>] = []
        for worker in workers { handlers.append(try await worker.use { LoopBound(make($0), on: worker.loop) }) }
        return handlers
    }

    @Sendable private static func startJobs(on worker: Worker) {
        let services = worker.services
        let store = worker.store
        worker.every(RevocationCache.interval) { try await services.watch.poll(store) }
        worker.every(.seconds(1)) { try await store.sweep() }
        worker.every(.seconds(1)) { try await ReceiptRefresher(worker: worker).run() }
        worker.every(.milliseconds(500)) { await refreshKeyRevocations(on: worker) }
    }

    private static func refreshKeyRevocations(on worker: Worker) async {
        guard let url = worker.configuration.revocationListURL else { return }
        await worker.services.keyRevocations.refreshIfDue(from: url, store: worker.store, services: worker.services)
    }

    /// Runs now what the background jobs would run within a second.
    package func catchUp() async throws {
        try await workers[0].use { worker in
            // Twice, because the first may only join a run that began earlier.
            for _ in 0..<2 {
                try await worker.services.watch.poll(worker.store)
                await Self.refreshKeyRevocations(on: worker)
            }
            try await ReceiptRefresher(worker: worker).run()
        }
    }

    /// Swaps in what `load` gives. If it fails, the policy in force stays. Not for a loop's thread, since `load` reads files.
    @discardableResult
    package func reload(_ load: () throws -> Configuration) async -> Bool {
        do {
            let next = try load()
            for worker in workers { try await worker.use { $0.adopt(next) } }
            await main.update(next.server)
            for decider in deciders { await decider.update(next.decisionServer) }
            for name in settingsNeedingRestart(in: next.policy) {
                services.log.warn("restart_needed", "`\(name)` changes only with a restart")
            }
            services.log.event("reloaded", [:])
            return noteReload(succeeded: true)
        } catch {
            services.log.warn("reload_failed", "the old policy stays in force: \(error)")
            return noteReload(succeeded: false)
        }
    }

    private func noteReload(succeeded: Bool) -> Bool {
        services.lastReloadFailed.store(!succeeded, ordering: .relaxed)
        services.counters.count(.reloads, succeeded ? "ok" : "failed")
        return succeeded
    }

    private func settingsNeedingRestart(in next: Policy) -> [String] {
        [
            ("listen", next.listen == first.listen), ("admin", next.admin?.listen == first.admin?.listen),
            ("workers", next.workers == first.workers), ("store", next.store == first.store),
            ("forward_auth", next.forwardAuth == first.forwardAuth),
        ].filter { !$0.1 }.map(\.0)
    }

    /// Fails readiness, gives load balancers time to notice, and lets work in flight finish by the deadline.
    package func drain() async {
        services.isDraining.store(true, ordering: .relaxed)
        services.log.event("draining", [:])
        let timing = (try? await workers[0].use { $0.configuration.policy.drain }) ?? first.drain
        if admin != nil { try? await workers[0].use { await $0.loop.sleep(timing.delay) } }
        await stop(grace: timing.timeout)
    }

    package func stop(grace: TimeSpan = .zero) async {
        await withDiscardingTaskGroup { group in
            for server in [main] + deciders { group.addTask { await server.shutDown(grace: grace) } }
        }
        await admin?.shutDown()
        await Self.stop(workers)
    }

    private static func stop(_ workers: [LoopBound<Worker>]) async {
        for worker in workers { try? await worker.use { $0.stop() } }
        for worker in workers { try? await worker.use { await $0.store.close() } }
    }
}

extension Configuration {
    /// A decision listener is for a proxy nearby, and speaks plain HTTP.
    fileprivate var decisionServer: ServerSettings {
        var settings = server
        settings.tls = nil
        settings.proxyProtocolPeers = nil
        return settings
    }
}
