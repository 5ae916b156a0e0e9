import Gateway
import Net
import Store
import Telemetry

/// What one loop keeps across reloads: its connection to the store, its caches and its counts.
final class LoopState {
    let loop: EventLoop
    let store: any Store
    let counters: Counters = Counters()
    let requestMetrics: RequestMetrics
    let callerMetrics: CallerMetrics = CallerMetrics()
    let accessLog: AccessLog
    let stats: StatsCollector
    let refusals: RefusalSample
    let connectionLog: ConnectionLog
    let admissionQueue: AdmissionQueue
    let proofs: ProofVerifier = ProofVerifier()
    let streams: OpenStreams
    let workload: Workload = Workload()
    var isStopped: Bool = false

    init(store: any Store, services: Services, on loop: EventLoop) {
        self.loop = loop
        self.store = store
        requestMetrics = RequestMetrics(versions: services.versions)
        accessLog = AccessLog(log: services.log, on: loop)
        stats = StatsCollector(store: store, versions: services.versions, clock: services.clock)
        refusals = RefusalSample(store: store, clock: services.clock)
        connectionLog = ConnectionLog(log: services.log, counters: counters, clocks: services.environment.clocks)
        admissionQueue = AdmissionQueue(on: loop, clocks: services.environment.clocks)
        streams = OpenStreams(revocations: services.revocations)
    }
}
