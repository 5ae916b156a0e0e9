import HTTP
import Net
import Policy
import Primitives

/// Holds whole bodies, for a proof that covers one or an endpoint that reads one, within the replica's limit.
package final class BodyReader {
    private let limits: Policy.Limits
    private let heldBytes: FairShare
    private let loop: EventLoop

    package init(_ limits: Policy.Limits, heldBytes: FairShare, on loop: EventLoop) {
        self.limits = limits
        self.heldBytes = heldBytes
        self.loop = loop
    }

    /// `limit` is the policy's `max_signed_body` unless given. The bytes count against `identity`, or else the address.
    package func wholeBody(of context: RequestContext, limit: Int? = nil, identity: String? = nil) async throws(Failure)
        -> Bytes
    {
        try await piecesOfWholeBody(of: context, limit: limit, identity: identity).isEmpty ? [] : context.body.heldBytes
    }

    /// The same without a copy.
    func piecesOfWholeBody(of context: RequestContext, limit: Int? = nil, identity: String?) async throws(Failure)
        -> [ByteSlice]
    {
        guard context.bringsBody else { throw .bodyUnavailable }
        guard context.exchange.hasRequestBody else { return [] }
        let body = context.body
        let limit = limit ?? limits.maxSignedBody
        let declared = context.exchange.request.contentLength ?? 0
        if declared <= limit {
            try await body.hold(upTo: limit, until: loop.now + limits.bodyTimeout) { count throws(Failure) in
                try reserve(count, for: context, identity: identity)
                return true
            }
        }
        guard max(declared, body.heldCount) <= limit else {
            throw Failure(.bodyTooLarge, "body_size", "expected a body of at most \(limit) bytes, saw more")
        }
        guard body.isWhole else { throw Failure(HTTPFault.tooSlow) }
        body.dropTrailers()
        return body.heldPieces
    }

    /// The whole of a body of up to `limit` bytes, and of a longer one what arrives within a second, or with
    /// `isAwaited` as many bytes.
    func start(of context: RequestContext, limit: Int, isAwaited: Bool = false) async throws(Failure) -> Bytes {
        let isShort = context.exchange.request.contentLength ?? .max <= limit
        let deadline = loop.now + (isShort || isAwaited ? limits.bodyTimeout : .seconds(1))
        try await context.body.hold(upTo: limit, until: deadline) { count throws(Failure) in
            try reserve(count, for: context, identity: nil)
            return true
        }
        return context.body.heldBytes
    }

    private func reserve(_ count: Int, for context: RequestContext, identity: String?) throws(Failure) {
        if let share = context.body.share {
            if share.grow(by: count, limit: limits.heldBodies) { return }
        } else {
            let holder = identity.map(FairShare.Holder.identity) ?? .address(context.client)
            context.body.share = EvictableShare(
                count, of: heldBytes, for: holder, limit: limits.heldBodies, context, on: loop)
            if context.body.share != nil { return }
        }
        throw Failure(.overloaded, "held_bodies", "expected at most \(limits.heldBodies) bytes of held bodies in all")
    }
}
