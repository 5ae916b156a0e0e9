import HTTP
import Net
import Policy
import Primitives
import Store

/// One loop's share of the gateway: its connections to the store and the upstreams, its caches and its counts.
final class Worker {
    static let tokenCacheSize: Int = 200_000
    /// An imported key takes about 3 KiB, and importing it again costs far less than one verification.
    static let keyCacheSize: Int = 8000

    let loop: EventLoop
    let services: Services
    let store: any Store
    private(set) var configuration: Configuration
    private(set) var isStopped: Bool = false

    var tokens: BoundedCache<Fingerprint, Token> = BoundedCache(capacity: Worker.tokenCacheSize)
    /// By the header of the proof that carries the key.
    var proofKeys: BoundedCache<Fingerprint, ProofKey> = BoundedCache(capacity: Worker.keyCacheSize)
    var statements: BoundedCache<String, (token: ByteSlice, renewAt: Timestamp)> = BoundedCache(capacity: 20000)
    var endedEpochs: BoundedCache<String, Bool> = BoundedCache(capacity: 64)
    var openStreams: [ObjectIdentifier: (subject: Subject, relay: Relay)] = [:]
    /// The `Date` header, which changes once a second.
    private var date: (second: Int, text: String) = (0, "")
    var comparisons: Int = 0
    let recorder: Recorder

    private var upstreams: [Upstream] = []
    private var jobs: [PeriodicTask] = []
    private var serial: UInt64 = .random(in: .min ... .max)

    init(_ configuration: Configuration, services: Services, store: any Store, on loop: EventLoop) {
        self.loop = loop
        self.services = services
        self.store = store
        self.configuration = configuration
        recorder = Recorder(log: services.log, on: loop)
        upstreams = configuration.upstreams.map { Upstream($0, on: loop) }
        every(.milliseconds(250)) { [self] in
            for (subject, relay) in openStreams.values where (try? services.watch.check(subject)) == nil {
                relay.cancel()
            }
        }
        every(.milliseconds(250)) {
            if let epoch = services.watch.epoch, epoch != store.knownEpoch { _ = try await store.epoch() }
        }
    }

    /// Repeats background work. A failure is the store's or a vendor's, is reported where it is noticed, and is retried.
    func every(_ interval: TimeSpan, _ job: @escaping () async throws -> Void) {
        jobs.append(
            PeriodicTask(on: loop) {
                try? await job()
                return interval
            })
    }

    func begin(_ exchange: any Exchange, judging described: consuming RequestHead? = nil) -> Visit {
        serial &+= 0x9e37_79b9_7f4a_7c15
        return Visit(
            exchange, judging: described ?? exchange.request, configuration: configuration, now: services.clock(),
            serial: serial)
    }

    func httpDate(at time: Timestamp) -> String {
        if date.second != time.seconds { date = (time.seconds, time.httpDate) }
        return date.text
    }

    /// Requests in flight finish under the configuration that they began with.
    func adopt(_ next: Configuration) {
        if next.sessionKeys.publicKeys != configuration.sessionKeys.publicKeys {
            tokens = BoundedCache(capacity: Self.tokenCacheSize)
            statements = BoundedCache(capacity: 20000)
        }
        for upstream in upstreams { upstream.retire() }
        configuration = next
        upstreams = next.upstreams.map { Upstream($0, on: loop) }
    }

    func upstream(_ index: Int, of wanted: Configuration) -> Upstream {
        if wanted === configuration { return upstreams[index] }
        let passing = Upstream(wanted.upstreams[index], on: loop)
        passing.retire()
        return passing
    }

    var upstreamHealth: [(name: String, up: Int, all: Int)] {
        zip(configuration.policy.upstreams, upstreams).map { ($0.name, $1.health.up, $1.health.all) }
    }

    func stop() {
        isStopped = true
        for job in jobs { job.stop() }
        for upstream in upstreams { upstream.retire() }
        jobs = []
        recorder.flush()
    }
}
