import HTTP
import Primitives

/// Chooses the requests that one loop traces. For the others it allocates nothing.
package final class Sampler {

    private let followsParent: Bool
    private let threshold: UInt64
    private var state: UInt64 = .random(in: 1 ... .max)

    /// `share` is from 0 to 1. A proxy may pass on its client's flag, so that decides only with `followsParent`.
    package init(share: Double, followsParent: Bool) {
        self.followsParent = followsParent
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
        return (followsParent ? parent.isSampled : isDrawn) ? Trace(parent: parent, link: nil) : nil
    }

    private func isAskedFor(by context: RequestContext) -> Bool {
        followsParent && context.request.headers["traceparent"].map(TraceParent.claimsSampled) == true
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
