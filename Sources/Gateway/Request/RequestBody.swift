import HTTP
import Net
import Policy
import Primitives

/// A request's body, of which the beginning or the whole may be held. What is held is still forwarded.
final class RequestBody: BodySource {
    private(set) var held: Bytes = []
    private(set) var isWhole: Bool
    private(set) var hasSentContinue: Bool = false
    private(set) var trailers: Headers?
    /// What it has taken of the replica's limit on held bodies.
    var share: EvictableShare?
    private let exchange: any Exchange
    private var isHolding: Bool = false

    /// With a digest to meet, the latest piece is kept back until another follows or the whole is known to be right.
    private var check: (hash: SHA256, expected: Bytes, keptBack: ByteSlice?)?

    init(of exchange: any Exchange) {
        self.exchange = exchange
        isWhole = !exchange.request.hasBody
    }

    /// Reads until the body is whole, more than `limit` is held, or the deadline passes. With none, it takes what is here.
    func hold(upTo limit: Int, until deadline: Deadline?, reserve: (Int) throws(Failure) -> Void = { _ in })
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
        held = []
        exchange.interruptRead()
        return true
    }

    private func read(upTo limit: Int, until deadline: Deadline?, reserve: (Int) throws(Failure) -> Void) async throws {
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

    /// From now on the body cannot be read to its end unless it has this SHA-256.
    func require(digest: Bytes) { check = (SHA256(), digest, nil) }

    /// The whole body, if all of it is held and sound, so that it need not be streamed.
    func takeWhole() throws(Failure) -> Bytes? {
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

    private static var mismatch: Failure {
        Failure(.requestMismatch, "body_hash", "expected the body whose hash the grant names, saw another")
    }
}
