import HTTP
import Primitives
import Synchronization

/// The ids of one sampled request's spans, and the calls that were made for it.
final class Trace: Sendable {
    struct VendorCall {
        let method: String
        let url: HTTPURL
        /// In monotonic microseconds.
        let time: ClosedRange<Int>
        /// Nil when no reply came.
        let status: Int?
    }

    /// The trace of the request that this task serves.
    @TaskLocal static var current: Trace?

    private static let maximumCalls: Int = 16

    let traceID: String
    let serverSpanID: String
    let upstreamSpanID: String
    /// A trusted proxy's span, whose trace this one continues.
    let parent: TraceParent?
    /// A span that an untrusted client named. It is pointed to, and not continued.
    let link: TraceParent?
    private let calls: Mutex<[VendorCall]> = Mutex([])

    init(parent: TraceParent?, link: TraceParent?) {
        let random = Bytes.random(32)
        traceID = parent?.traceID ?? random[..<16].hex
        serverSpanID = random[16..<24].hex
        upstreamSpanID = random[24...].hex
        self.parent = parent
        self.link = link
    }

    var vendorCalls: [VendorCall] { calls.withLock { $0 } }

    func add(_ call: VendorCall) { calls.withLock { if $0.count < Self.maximumCalls { $0.append(call) } } }

    /// Makes the API's spans children of the upstream's span.
    func propagate(in headers: inout Headers) {
        headers.remove("traceparent")
        if parent == nil { headers.remove("tracestate") }
        let flags = (parent?.flags ?? 0) | TraceParent.sampledFlag
        headers.add("traceparent", TraceParent(traceID: traceID, spanID: upstreamSpanID, flags: flags).header)
    }
}

/// Chooses the requests that one loop traces. For the others it allocates nothing.
final class Sampler {
    private let following: TraceSettings.Following
    private let threshold: UInt64
    private var state: UInt64 = .random(in: 1 ... .max)

    init(_ settings: TraceSettings) {
        following = settings.following
        threshold = UInt64(settings.share * Double(1 << 32))
    }

    func trace(for context: RequestContext) -> Trace? {
        let isDrawn = draw()
        guard isDrawn || isAskedFor(by: context) else { return nil }
        let headers = context.request.headers
        let named = headers.count("traceparent") == 1 ? headers["traceparent"].flatMap(TraceParent.init) : nil
        guard context.isFromTrustedProxy, let parent = named else {
            return isDrawn ? Trace(parent: nil, link: named) : nil
        }
        return parent.isSampled || isDrawn && following != .both ? Trace(parent: parent, link: nil) : nil
    }

    private func isAskedFor(by context: RequestContext) -> Bool {
        following != .none && context.request.headers["traceparent"].map(TraceParent.claimsSampled) == true
            && context.isFromTrustedProxy
    }

    /// Xorshift, since the system's generator costs a system call.
    private func draw() -> Bool {
        state ^= state << 13
        state ^= state >> 7
        state ^= state << 17
        return state >> 32 < threshold
    }
}
