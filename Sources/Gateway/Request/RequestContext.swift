import HTTP
import Policy
import Primitives
import Store

/// What a request asked, and when. Nothing here changes while it is served, but that its body is read, and that
/// it may be evicted.
package final class RequestContext {
    package enum Source: Equatable {
        case client
        /// A proxy describes the request, and asks whether to let it through.
        case forwardAuth(bringsBody: Bool)
    }

    package let exchange: any Exchange
    /// The request that is judged. With forward auth it is the one that the proxy describes.
    package let request: RequestHead
    let source: Source
    package let snapshot: Snapshot
    package let now: Timestamp
    /// What an override relaxed as the request arrived.
    let relaxation: Relaxation?
    /// In microseconds, for measuring.
    package let startedAt: Int = monotonicMicroseconds()
    /// Nil unless the request is sampled.
    package fileprivate(set) var trace: Trace?
    private(set) var isEvicted: Bool = false
    /// Empty unless the body was searched.
    var methodsInBody: BodyMethods = BodyMethods()
    /// Nil until it is admitted.
    var work: Workload.Place?

    /// Nil unless it has met a rate limit.
    var rates: RateLedger?
    /// Its user, where something has learnt that on the way. For the log.
    package internal(set) var user: String?

    /// Its install, where a step has read that already.
    var install: Install? {
        get { heldInstall?.value }
        set { heldInstall = newValue.map(HeldInstall.init) }
    }

    /// Most requests have none, and an install is large.
    private final class HeldInstall {
        let value: Install

        init(_ value: Install) { self.value = value }
    }

    private var heldInstall: HeldInstall?
    private var openedBody: RequestBody?
    private let serial: UInt64

    fileprivate init(
        _ exchange: any Exchange, request: consuming RequestHead, source: Source, snapshot: Snapshot, now: Timestamp,
        relaxation: Relaxation?, serial: UInt64
    ) {
        self.exchange = exchange
        self.request = request
        self.source = source
        self.snapshot = snapshot
        self.now = now
        self.relaxation = relaxation
        self.serial = serial
    }

    var body: RequestBody {
        let body = openedBody ?? RequestBody(of: exchange)
        openedBody = body
        return body
    }

    /// Gives back what the body has taken of the replica's limits.
    func releaseBody() { openedBody?.release() }

    /// Ends it, to make room for another client's. One that still waits for its body is refused. Any other is cut off,
    /// since the upstream may have acted on it, and a refusal would invite the client to send it again.
    func evict() {
        guard !isEvicted else { return }
        isEvicted = true
        if openedBody?.stopHolding() != true { exchange.abort() }
    }

    /// Fifteen hex digits, which a string holds without allocating. The serial is scrambled to hide the traffic's volume.
    package var id: String {
        var mixed = (serial ^ serial >> 30) &* 0xbf58_476d_1ce4_e5b9
        mixed = (mixed ^ mixed >> 27) &* 0x94d0_49bb_1331_11eb
        let digits = mixed | 1 << 63
        return String(unsafeUninitializedCapacity: 15) { text in
            for index in 0..<15 { text[index] = UInt8(digits >> (60 - 4 * index) & 15).hexDigit }
            return 15
        }
    }

    /// False when a proxy asks about a request and keeps its body.
    var bringsBody: Bool { source != .forwardAuth(bringsBody: false) }
    /// Why the client says that it has no evidence.
    package var unavailability: String? { request.headers["x-attest-unavailable"]?.text.clipped(to: 64) }

    /// A header that may stand only once.
    package func singleHeader(_ name: StaticString, else code: RefusalCode) throws(Failure) -> ByteSlice? {
        try request.headers.single(name, else: code)
    }
}

/// Gives each request its time, its id and any trace.
package final class ContextFactory {
    private let snapshot: Snapshot
    private let clock: WallClock
    private let sampler: Sampler?
    /// Nil in a policy without apps, all of whose routes are for callers alone.
    private let overrides: OverrideSwitch?
    private var serial: UInt64 = .random(in: .min ... .max)

    package init(_ snapshot: Snapshot, sampler: Sampler?, overrides: OverrideSwitch, clock: @escaping WallClock) {
        self.overrides = snapshot.policy.apps.isEmpty ? nil : overrides
        self.sampler = sampler
        self.snapshot = snapshot
        self.clock = clock
    }

    package func context(
        for exchange: any Exchange, judging described: consuming RequestHead? = nil,
        source: RequestContext.Source = .client
    ) -> RequestContext {
        serial &+= 0x9e37_79b9_7f4a_7c15
        let now = clock()
        let context = RequestContext(
            exchange, request: described ?? exchange.request, source: source, snapshot: snapshot, now: now,
            relaxation: overrides?.relaxation(at: now),
            serial: serial)
        if let sampler { context.trace = sampler.trace(for: context) }
        return context
    }
}

extension Headers {
    /// A header that may stand only once.
    func single(_ name: StaticString, else code: RefusalCode) throws(Failure) -> ByteSlice? {
        guard let (value, count) = lookUp(name) else { return nil }
        guard count == 1 else { throw Failure(code, "repeated_header", "expected one \(name) header, saw \(count)") }
        return value
    }
}
