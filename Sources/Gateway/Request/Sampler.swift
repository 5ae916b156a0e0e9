import HTTP
import Primitives

/// Chooses the requests that one loop traces. For the others it allocates nothing.
package final class Sampler {
    /// Which of a trusted proxy's decisions are followed.
    package enum Following: Sendable { case none, sampled, both }

    private let following: Following
    private let threshold: UInt64
    private var state: UInt64 = .random(in: 1 ... .max)

    /// `share` is from 0 to 1.
    package init(share: Double, following: Following) {
        self.following = following
        threshold = UInt64(share * Double(1 << 32))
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
