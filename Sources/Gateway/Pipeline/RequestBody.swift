import HTTP
import Net
import Primitives

/// A request's body, of which the beginning or the whole may be held. What is held is still forwarded.
final class RequestBody: BodySource {
    private(set) var held: Bytes = []
    private(set) var isWhole: Bool
    private(set) var hasSentContinue: Bool = false
    private(set) var trailers: Headers?
    private let exchange: any Exchange

    /// With a digest to meet, the latest piece is kept back until another follows or the whole is known to be right.
    private var check: (hash: SHA256, expected: Bytes, keptBack: ByteSlice?)?

    init(of exchange: any Exchange) {
        self.exchange = exchange
        isWhole = !exchange.request.hasBody
    }

    /// Reads until the body is whole, more than `limit` is held, or the deadline passes. With none, it takes what is here.
    func hold(upTo limit: Int, until deadline: Deadline?, reserve: (Int) throws -> Void = { _ in }) async throws {
        if !isWhole, exchange.request.expectsContinue, !hasSentContinue {
            exchange.begin(ResponseHead(status: 100))
            hasSentContinue = true
        }
        while !isWhole, held.count <= limit {
            switch try exchange.poll() {
            case .data(let bytes):
                held += bytes
                try reserve(bytes.count)
            case .end(let found):
                isWhole = true
                trailers = found
            case nil: guard let deadline, try await exchange.awaitBody(until: deadline) else { return }
            }
        }
    }

    /// Trailers are not signed, so they do not follow a signed body.
    func dropTrailers() { trailers = nil }

    /// From now on the body cannot be read to its end unless it has this SHA-256.
    func require(digest: Bytes) { check = (SHA256(), digest, nil) }

    /// The whole body, if all of it is held and sound, so that it need not be streamed.
    func takeWhole() throws -> Bytes? {
        guard isWhole, trailers == nil else { return nil }
        if let check, held.sha256 != check.expected { throw Self.mismatch }
        return held
    }

    func poll() throws -> BodyPart? {
        while let part = try nextPart() {
            guard let (hash, expected, keptBack) = check else { return part }
            guard case .data(let bytes) = part else {
                guard hash.finish() == expected else { throw Self.mismatch }
                check = nil
                isWhole = true
                return keptBack.map(BodyPart.data) ?? .end(trailers: nil)
            }
            hash.add(bytes)
            check?.keptBack = bytes
            if let keptBack { return .data(keptBack) }
        }
        return nil
    }

    private func nextPart() throws -> BodyPart? {
        guard held.isEmpty else {
            defer { held = [] }
            return .data(held[...])
        }
        return isWhole ? .end(trailers: trailers) : try exchange.poll()
    }

    func awaitBody(until deadline: Deadline) async throws -> Bool { try await exchange.awaitBody(until: deadline) }

    private static var mismatch: Refusal {
        Refusal(.requestMismatch, "body_hash", "expected the body whose hash the grant names, saw another")
    }
}

extension Worker {
    /// The whole body, for a proof that covers it or an endpoint that reads it.
    func holdBody(of visit: Visit, limit: Int) async throws -> Bytes {
        guard visit.bringsBody else {
            throw Refusal(
                .bodyUnavailable, "forward_auth",
                "the proof covers the body, and this proxy sends none; use `proof: dpop` or the full proxy")
        }
        guard visit.exchange.hasRequestBody else { return [] }
        let limits = visit.policy.limits
        let declared = visit.exchange.request.contentLength ?? 0
        if declared <= limit {
            try await visit.body.hold(upTo: limit, until: loop.now + limits.bodyTimeout) { count in
                guard services.heldBodies.acquire(count, limit: limits.heldBodies) else {
                    throw Refusal(
                        .overloaded, "held_bodies", "expected at most \(limits.heldBodies) bytes of held bodies in all")
                }
                visit.heldBytes += count
            }
        }
        guard case let size = max(declared, visit.body.held.count), size <= limit else {
            throw Refusal(.bodyTooLarge, "body_size", "expected a body of at most \(limit) bytes, saw more")
        }
        guard visit.body.isWhole else { throw HTTPFault.tooSlow }
        visit.body.dropTrailers()
        return visit.body.held
    }
}
