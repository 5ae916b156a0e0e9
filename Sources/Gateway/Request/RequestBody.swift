import HTTP
import Net
import Policy
import Primitives

/// What a body must pass before its end goes on.
protocol BodyCheck {
    mutating func add(_ bytes: ByteSlice) throws(Failure)
    mutating func finish() throws(Failure)
}

/// A request's body, of which the beginning or the whole may be held. What is held is still forwarded.
final class RequestBody: BodySource {
    private var held: HeldBytes
    private(set) var isWhole: Bool
    private(set) var hasSentContinue: Bool = false
    private(set) var trailers: Headers?
    /// What it has taken of the replica's limit on held bodies.
    var share: EvictableShare?
    private let exchange: any Exchange
    private var isHolding: Bool = false
    /// How much of `held` is in `share`. The rest, and `keptBack`, is charged to the client's connection.
    private var reserved: Int = 0
    private var charged: Int = 0

    private var checks: [any BodyCheck] = []
    /// While there are checks, the latest piece waits until another follows or the whole has passed.
    private var keptBack: ByteSlice?

    init(of exchange: any Exchange) {
        self.exchange = exchange
        let request = exchange.request
        isWhole = !request.hasBody
        held = HeldBytes(declared: request.contentLength)
    }

    var heldCount: Int { held.count }
    var heldPieces: [ByteSlice] { held.pieces }
    var heldBytes: Bytes { held.whole() }

    /// Reads until the body is whole, more than `limit` is held, or the deadline passes. With none, it takes what is here.
    /// `reserve` says whether it has added a piece to `share`.
    func hold(upTo limit: Int, until deadline: Deadline?, reserve: (Int) throws(Failure) -> Bool = { _ in false })
        async throws(Failure)
    {
        isHolding = true
        defer { isHolding = false }
        do { try await read(upTo: limit, until: deadline, reserve: reserve) } catch { throw .ofTransfer(error) }
    }

    /// Makes a `hold` that is under way fail, and frees its bytes now, since the client may be slow to take the refusal.
    /// False if there is none.
    func stopHolding() -> Bool {
        guard isHolding else { return false }
        isHolding = false
        held = HeldBytes(declared: nil)
        exchange.interruptRead()
        return true
    }

    /// Gives back what it has taken of the limits.
    func release() {
        share.take()?.release()
        charge(0)
    }

    private func recount() { charge(max(0, heldCount - reserved) + (keptBack?.count ?? 0)) }

    private func charge(_ bytes: Int) {
        if bytes != charged { exchange.charge(bytes - Swift.exchange(&charged, with: bytes)) }
    }

    private func read(upTo limit: Int, until deadline: Deadline?, reserve: (Int) throws(Failure) -> Bool) async throws {
        if !isWhole, exchange.request.expectsContinue, !hasSentContinue {
            exchange.begin(ResponseHead(status: 100))
            hasSentContinue = true
        }
        while !isWhole, heldCount <= limit {
            switch try exchange.poll() {
            case .data(let bytes):
                held.add(bytes)
                // It is counted even if it is refused, since it is kept until the request ends.
                defer { recount() }
                if try reserve(bytes.count) { reserved += bytes.count }
            case .end(let found):
                isWhole = true
                trailers = found
            case nil:
                guard let deadline else { return }
                let isInTime = try await exchange.awaitBody(until: deadline)
                guard isHolding else { throw Failure.evicted }
                guard isInTime else { return }
            }
        }
    }

    /// Trailers are not signed, so they do not follow a signed body.
    func dropTrailers() { trailers = nil }

    /// The body cannot be taken to its end unless it passes.
    func require(_ check: any BodyCheck) { checks.append(check) }

    /// The whole body, if all of it is held and sound, so that it need not be streamed.
    func takeWhole() throws(Failure) -> [ByteSlice]? {
        guard isWhole, trailers == nil else { return nil }
        for var check in checks {
            for piece in held.pieces { try check.add(piece) }
            try check.finish()
        }
        checks = []
        return held.pieces
    }

    func poll() throws -> BodyPart? {
        defer { recount() }
        while let part = try nextPart() {
            guard !checks.isEmpty else { return part }
            guard case .data(let bytes) = part else {
                for index in checks.indices { try checks[index].finish() }
                checks = []
                isWhole = true
                return keptBack.take().map(BodyPart.data) ?? .end(trailers: nil)
            }
            for index in checks.indices { try checks[index].add(bytes) }
            if let earlier = Swift.exchange(&keptBack, with: bytes) { return .data(earlier) }
        }
        return nil
    }

    private func nextPart() throws -> BodyPart? {
        if let piece = held.take() { return .data(piece) }
        return isWhole ? .end(trailers: trailers) : try exchange.poll()
    }

    func awaitBody(until deadline: Deadline) async throws -> Bool { try await exchange.awaitBody(until: deadline) }

}
