import Gateway
import HTTP
import Net
import Operations
import Primitives
import Store

/// One loop's part of a running gateway: what it keeps, the components of the policy in force, and its jobs.
final class LoopRuntime {
    private typealias Job = (interval: TimeSpan, run: () async throws -> Void)

    let state: LoopState
    let services: Services
    private(set) var assembly: Assembly
    private var jobs: [PeriodicTask] = []

    init(_ configuration: Configuration, store: any Store, services: Services, on loop: EventLoop) {
        self.services = services
        state = LoopState(store: store, services: services, on: loop)
        assembly = Assembly(configuration, state: state, services: services, replacing: nil)
    }

    func adopt(_ configuration: Configuration) {
        let previous = assembly
        assembly = Assembly(configuration, state: state, services: services, replacing: previous)
        previous.retire()
    }

    var installs: InstallService {
        InstallService(
            store: state.store, policy: assembly.configuration.policy, on: state.loop, abuse: assembly.abuse,
            clock: services.clock)
    }

    func actions(_ request: AdminRequest) throws -> SupportActions {
        SupportActions(on: installs, by: try request.author(), log: services.log)
    }

    /// Repeats background work. A failure is the store's or a vendor's, is reported where it is noticed, and is retried.
    private func every(_ interval: TimeSpan, _ job: @escaping () async throws -> Void) {
        jobs.append(
            PeriodicTask(on: state.loop) {
                try? await job()
                return interval
            })
    }

    /// What every loop does.
    func startOwnJobs() {
        every(.seconds(2)) { [self] in await publish() }
        every(.milliseconds(250)) { [self] in state.streams.cutRevoked(or: assembly.abuse, at: services.clock()) }
        every(.milliseconds(250)) { [store = state.store, services] in
            if let epoch = services.revocations.epoch, epoch != store.knownEpoch { _ = try await store.epoch() }
        }
    }

    /// What one loop does for all. Each platform has a job of its own, so that a slow vendor holds up no other.
    private var sharedJobs: [Job] {
        let (often, usually) = (TimeSpan.milliseconds(100), TimeSpan.milliseconds(500))
        var all: [Job] = [
            (RevocationCache.interval, { [self] in try await services.revocations.poll(state.store) }),
            (often, { [self] in try await writeBack() }),
            (usually, { [self] in try await services.fleet.followOverride(in: state.store) }),
            (usually, { [self] in try await services.fleet.report(to: state.store) }),
            (often, { [self] in try await assembly.signIns.recordWaiting() }),
            (usually, { [self] in try await assembly.abuse.runBackgroundWork(at: services.clock()) }),
            (.seconds(1), { [self] in alertIfStoreMayLoseData() }),
            (usually, { [self] in try await CommandLog(store: state.store).collect(into: services.log) }),
        ]
        for index in assembly.platforms.services.indices {
            all.append((usually, { [self] in try await assembly.platforms.services[index].runBackgroundWork() }))
        }
        return all + [
            (usually, { [self] in try await assembly.deviceMarks.run() }),
            (usually, { [self] in try await assembly.rateSecret.prefetch() }),
            (usually, { [self] in try await assembly.sealSecrets.prefetch(at: services.clock()) }),
        ]
    }

    func startSharedJobs() {
        for job in sharedJobs { every(job.interval, job.run) }
        every(.seconds(1)) { [state] in try await state.store.sweep() }
        every(.milliseconds(500)) { [self] in state.loop.spawn { [assembly] in await assembly.refreshCallerKeys() } }
    }

    private func writeBack() async throws {
        try await WriteBack.run(from: services.revocations, log: services.log) { installs }
    }

    private func alertIfStoreMayLoseData() {
        guard case let risks = state.store.knownRisks, !risks.isEmpty else { return }
        assembly.alerts.raise(.storeMayLoseData, app: "*", risks.joined(separator: ". "))
    }

    /// Adds this loop's statistics and refusals to the fleet's. A store that is down costs only these.
    func publish() async {
        try? await state.stats.publish()
        try? await state.refusals.publish()
    }

    /// Runs now what the shared jobs would run within a second.
    func catchUp() async throws {
        // Twice, because the first may only join a run that began earlier.
        for _ in 0..<2 {
            for job in sharedJobs { try await job.run() }
            await assembly.refreshCallerKeys()
        }
    }

    func stop() {
        state.isStopped = true
        for job in jobs { job.stop() }
        jobs = []
        assembly.retire()
        state.accessLog.flush()
    }
}

/// Hands each request to the components that are in force as it arrives, which it then keeps.
final class CurrentHandler: HTTPHandler {
    private let runtime: LoopRuntime
    private let queue: AdmissionQueue
    /// The place among the policy's `forward_auth`; nil for the proxy itself.
    private let forwardAuthIndex: Int?

    init(of runtime: LoopRuntime, forwardAuthIndex: Int? = nil) {
        self.runtime = runtime
        queue = runtime.state.admissionQueue
        self.forwardAuthIndex = forwardAuthIndex
    }

    func handle(_ exchange: any Exchange) async {
        guard let forwardAuthIndex else { return await runtime.assembly.pipeline.handle(exchange) }
        await runtime.assembly.forwardAuth[forwardAuthIndex].handle(exchange)
    }

    var overload: (any OverloadControl)? {
        guard queue.isNeeded else { return nil }
        guard let forwardAuthIndex else { return runtime.assembly.pipeline }
        return runtime.assembly.forwardAuth[forwardAuthIndex]
    }

    func connectionRefused(from peer: IPAddress, reason: ConnectionFault) {
        runtime.state.connectionLog.note(reason, from: peer)
    }

    func reject(_ exchange: any Exchange, for fault: HTTPFault) async {
        guard let forwardAuthIndex else { return await runtime.assembly.pipeline.reject(exchange, for: fault) }
        await runtime.assembly.forwardAuth[forwardAuthIndex].reject(exchange, for: fault)
    }
}
