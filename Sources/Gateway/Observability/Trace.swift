import HTTP
import Primitives
import Synchronization

/// The ids of one sampled request's spans, and the calls that were made for it.
package final class Trace: Sendable {
    package struct VendorCall {
        package let method: String
        package let url: HTTPURL
        /// In monotonic microseconds.
        package let time: ClosedRange<Int>
        /// Nil when no reply came.
        package let status: Int?

        package init(method: String, url: HTTPURL, time: ClosedRange<Int>, status: Int?) {
            self.method = method
            self.url = url
            self.time = time
            self.status = status
        }
    }

    /// The trace of the request that this task serves.
    @TaskLocal package static var current: Trace?

    private static let maximumCalls: Int = 16

    package let traceID: String
    package let serverSpanID: String
    package let upstreamSpanID: String
    /// A trusted proxy's span, whose trace this one continues.
    package let parent: TraceParent?
    /// A span that an untrusted client named. It is pointed to, and not continued.
    package let link: TraceParent?
    private let calls: Mutex<[VendorCall]> = Mutex([])

    init(parent: TraceParent?, link: TraceParent?) {
        let random = Bytes.random(32)
        traceID = parent?.traceID ?? random[..<16].hex
        serverSpanID = random[16..<24].hex
        upstreamSpanID = random[24...].hex
        self.parent = parent
        self.link = link
    }

    package var vendorCalls: [VendorCall] { calls.withLock { $0 } }

    package func add(_ call: VendorCall) { calls.withLock { if $0.count < Self.maximumCalls { $0.append(call) } } }

    /// Makes the API's spans children of the upstream's span.
    func propagate(in headers: inout Headers) {
        headers.remove("traceparent")
        if parent == nil { headers.remove("tracestate") }
        let flags = (parent?.flags ?? 0) | TraceParent.sampledFlag
        headers.add("traceparent", TraceParent(traceID: traceID, spanID: upstreamSpanID, flags: flags).header)
    }
}
