import CPOSIX
import CUV

/// A request from the operator or the service manager.
package enum ProcessSignal: Sendable {
    case reload, terminate

    /// SIGHUP, SIGTERM and SIGINT from now on.
    package static func stream(on loop: EventLoop) async throws -> AsyncStream<ProcessSignal> {
        let (stream, continuation) = AsyncStream.makeStream(
            of: ProcessSignal.self, bufferingPolicy: .bufferingNewest(8))
        try await loop.run {
            for number in [SIGHUP, SIGTERM, SIGINT] {
                let handle = UnsafeMutablePointer<uv_signal_t>.allocate(capacity: 1)
                uv_signal_init(loop.handle, handle)
                handle.pointee.data = Unmanaged.passRetained(Sink(continuation)).toOpaque()
                uv_signal_start(
                    handle, { owner($0, as: Sink.self).continuation.yield($1 == SIGHUP ? .reload : .terminate) }, number
                )
            }
        }
        return stream
    }

    private final class Sink {
        let continuation: AsyncStream<ProcessSignal>.Continuation

        init(_ continuation: AsyncStream<ProcessSignal>.Continuation) { self.continuation = continuation }
    }
}
