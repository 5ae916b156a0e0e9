import Gateway
import HTTP
import Net
import Policy
import Primitives
import Store
import Synchronization

/// A running gateway without its ports: the store, each loop's components, reloads and background jobs.
package final class GatewayRuntime: Sendable {
    let services: Services
    let loops: [LoopBound<LoopRuntime>]
    private let current: Mutex<Configuration>

    package var configuration: Configuration { current.withLock { $0 } }

    /// Opens the store, or goes without a Redis that is down. Nothing is left open if that fails.
    package init(_ configuration: Configuration, loops: [EventLoop], log: Log, environment: Environment) async throws {
        let services = Services(environment, log: log)
        services.fleet.notePolicy(configuration.policy.digest)
        let source = try StoreSource(configuration.policy.store, role: .gateway, clock: services.clock)
        var made: [LoopBound<LoopRuntime>] = []
        for loop in loops {
            made.append(
                try await loop.run {
                    let store = source.store(on: loop, clock: services.clock)
                    return LoopBound(LoopRuntime(configuration, store: store, services: services, on: loop), on: loop)
                })
        }
        self.services = services
        self.loops = made
        current = Mutex(configuration)
        do {
            let ofStore = try await made[0].use { runtime -> [String] in
                let store = runtime.state.store
                do {
                    try await services.revocations.poll(store)
                    try await services.fleet.followOverride(in: store)
                    if case .sqlite = source, try await !store.scan(.installs, prefix: "", after: nil).names.isEmpty {
                        services.revocations.noteEpochChangedAtStart()
                    }
                    return try await store.warnings()
                } catch let error as StoreUnavailable {
                    guard case .redis = source, !error.isMisconfigured else { throw error }
                    log.warn("store_unavailable", "starting without the store: \(error)")
                    return []
                }
            }
            for warning in configuration.policy.warnings(at: services.clock()) + ofStore {
                log.warn("warning", warning)
            }
            for file in configuration.certificates {
                let now = services.clock()
                if let text = file.fault(at: now) ?? file.warning(at: now) { log.warn("warning", text) }
            }
            reportConsoleToken()
        } catch {
            await stop()
            throw OperatorError("\(error) (check the policy's `store`)")
        }
    }

    // MARK: Handlers

    /// One for each loop. With an index, they answer for that one of the policy's `forward_auth`.
    package func handlers(forwardAuthIndex: Int? = nil) async throws -> [LoopBound<any HTTPHandler>] {
        var handlers: [LoopBound<any HTTPHandler>] = []
        for bound in loops {
            handlers.append(
                try await bound.use {
                    LoopBound(CurrentHandler(of: $0, forwardAuthIndex: forwardAuthIndex), on: bound.loop)
                })
        }
        return handlers
    }

    /// `main` is the proxy's own server, whose connections are among the metrics.
    package func adminHandler(main: HTTPServer?) async throws -> LoopBound<any HTTPHandler> {
        try await loops[0].loop.run { [loops] in
            let runtime = loops[0].value
            let stats = DashboardRoutes(runtime, among: loops, overview: Overview(runtime, among: loops, main: main))
            let handler = AdminHandler(
                runtime,
                routes: stats.all + SupportRoutes(runtime, among: loops).all + FleetRoutes(runtime).all
                    + AbuseRoutes(runtime).all)
            return LoopBound(handler, on: loops[0].loop)
        }
    }

    // MARK: Background work

    func startJobs() async throws {
        for bound in loops { try await bound.use { $0.startOwnJobs() } }
        try await loops[0].use { $0.startSharedJobs() }
    }

    /// Runs now what the background jobs would run within two seconds.
    package func catchUp() async throws {
        for bound in loops { try await bound.use { await $0.publish() } }
        try await loops[0].use { try await $0.catchUp() }
    }

    // MARK: Reloading

    /// Reads the policy anew, and puts it in force. If it is faulty, the one in force stays.
    /// Not for a loop's thread, since it reads files. `beforeAnnouncing` brings the listeners up to date.
    @discardableResult
    package func reload(
        path: String, candidatePath: String?, reader: PolicyReader = PolicyReader(),
        beforeAnnouncing: (Configuration) async -> Void = { _ in }
    ) async -> Bool {
        let log = services.log
        do {
            var policy = try reader.policy(at: path)
            let unapplied = policy.keepSettingsThatNeedARestart(of: configuration.policy)
            let candidate = Candidate(path: candidatePath ?? policy.candidate?.path, log: log, reader: reader)
            let next = try Configuration(
                policy, candidate: candidate, makingKey: true, files: reader.files(), previous: configuration)
            guard reader.isWhole else { return false }
            for bound in loops { try await bound.use { $0.adopt(next) } }
            let isTokenNew = next.consoleToken?.path != configuration.consoleToken?.path || next.consoleToken == nil
            current.withLock { $0 = next }
            await beforeAnnouncing(next)
            for name in unapplied { log.warn("restart_needed", "`\(name)` changes only with a restart") }
            if isTokenNew { reportConsoleToken() }
            noteReload(succeeded: true)
            services.fleet.noteReload(to: policy.digest)
            log.event("reloaded", ["policy": policy.digest])
            return true
        } catch {
            guard reader.isWhole else { return false }
            noteReload(succeeded: false)
            log.warn("reload_failed", "the old policy stays in force: \(error)")
            return false
        }
    }

    private func reportConsoleToken() {
        switch configuration.localToken {
        case .success(nil): break
        case .success(let token?): services.log.event("admin_token", ["file": token.path])
        case .failure(let error): services.log.warn("warning", "the console is off: \(error), or set `admin.token`")
        }
    }

    private func noteReload(succeeded: Bool) {
        services.lastReloadFailed.store(!succeeded, ordering: .relaxed)
        services.counters.count(.reloads, succeeded ? "ok" : "failed")
    }

    /// Waits for the requests in flight, other than streams. Then it looks, for a quarter of `longest`, for a moment when
    /// all end soon, so that the next most likely will too. Gives what is left of `longest`.
    func awaitLull(for longest: TimeSpan) async -> TimeSpan {
        let loop = loops[0].loop
        let left = try? await loop.run { [loops] in
            let end = loop.now + longest
            let lastTry = loop.now + .milliseconds(longest.milliseconds / 4)
            var isLull = false
            while !isLull, loop.now < lastTry {
                let soon = loop.now + .milliseconds(250)
                for bound in loops { try await bound.use { $0.state.workload.mark() } }
                for bound in loops {
                    while try await bound.use(\.state.workload.marked) > 0, loop.now < end {
                        await loop.sleep(.milliseconds(5))
                    }
                }
                isLull = loop.now < soon
            }
            return end - loop.now
        }
        return left ?? .zero
    }

    /// Until it is cancelled, since a request in flight may yet become one.
    func cutStreams() async {
        repeat {
            for bound in loops { try? await bound.use { $0.state.workload.cutMarkedStreams() } }
            for bound in loops { try? await bound.use { $0.state.workload.mark() } }
        } while (try? await Task.sleep(for: .milliseconds(200))) != nil
    }

    /// Sends the spans that wait for their batch to fill.
    package func flushSpans() async { try? await loops[0].use { await $0.services.spans.flush(on: $0.state.loop) } }

    package func stop() async {
        await flushSpans()
        for bound in loops { try? await bound.use { $0.stop() } }
        for bound in loops { try? await bound.use { await $0.publish() } }
        if services.revocations.isUp {
            try? await loops[0].use { try await $0.assembly.abuse.catchUp(at: $0.services.clock()) }
            try? await loops[0].use { try await $0.services.fleet.leave($0.state.store) }
        }
        for bound in loops { try? await bound.use { await $0.state.store.close() } }
    }
}
