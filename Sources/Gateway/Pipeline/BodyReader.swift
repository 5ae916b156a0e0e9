import HTTP
import Net
import Policy
import Primitives

/// Holds whole bodies, for a proof that covers one or an endpoint that reads one, within the replica's limit.
package final class BodyReader {
    private let limits: Policy.Limits
    private let heldBytes: ConcurrencyLimit
    private let loop: EventLoop

    package init(_ limits: Policy.Limits, heldBytes: ConcurrencyLimit, on loop: EventLoop) {
        self.limits = limits
        self.heldBytes = heldBytes
        self.loop = loop
    }

    /// `limit` is the policy's `max_signed_body` unless given.
    func wholeBody(of context: RequestContext, limit: Int? = nil) async throws(Failure) -> Bytes {
        guard context.bringsBody else {
            throw Failure(
                .bodyUnavailable, "forward_auth",
                "the proof covers the body, and this proxy sends none; use `proof: dpop` or the full proxy")
        }
        guard context.exchange.hasRequestBody else { return [] }
        let body = context.body
        let limit = limit ?? limits.maxSignedBody
        let declared = context.exchange.request.contentLength ?? 0
        if declared <= limit {
            try await body.hold(upTo: limit, until: loop.now + limits.bodyTimeout) { count throws(Failure) in
                try reserve(count, for: body)
            }
        }
        guard max(declared, body.held.count) <= limit else {
            throw Failure(.bodyTooLarge, "body_size", "expected a body of at most \(limit) bytes, saw more")
        }
        guard body.isWhole else { throw Failure(HTTPFault.tooSlow) }
        body.dropTrailers()
        return body.held
    }

    private func reserve(_ count: Int, for body: RequestBody) throws(Failure) {
        guard heldBytes.acquire(count, limit: limits.heldBodies) else {
            throw Failure(
                .overloaded, "held_bodies", "expected at most \(limits.heldBodies) bytes of held bodies in all")
        }
        body.reservation = (heldBytes, (body.reservation?.bytes ?? 0) + count)
    }
}
