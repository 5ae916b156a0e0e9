import HTTP
import Net
import Policy
import Primitives

/// What became of a request.
enum Outcome: String, CaseIterable, Sendable {
    case verified, unverified, refused
    case `public`
    /// The gateway answered it itself: an endpoint or a preflight.
    case answered
}

/// One request on its way through: what it asked, and what has been found out so far.
final class Visit {
    let exchange: any Exchange
    /// The request that is judged. With forward auth it is the one that the proxy describes.
    let request: RequestHead
    /// Stays the same for the whole request, whatever is reloaded meanwhile.
    let configuration: Configuration
    let now: Timestamp
    let startedAt: Int = monotonicMicroseconds()
    /// False when a proxy asks about a request and keeps its body.
    var bringsBody: Bool = true
    var isBehindOwnProxy: Bool = false
    private(set) lazy var body: RequestBody = RequestBody(of: exchange)

    var route: Route?
    /// The endpoint's path, when one answers.
    var endpoint: String?
    /// Who the request says it is from, once its token's signature has been checked. For the record only.
    var subject: Subject?
    /// Who it was proved to be from.
    var identity: Identity?
    var outcome: Outcome = .refused
    /// Why it was refused, or would have been.
    var refusal: Refusal?
    /// What matching or judging had against it, whatever the upstream did afterwards.
    var judgement: Refusal?
    var wasAdmitted: Bool = false
    /// The platform that an enrolment names, before anything is verified.
    var claimedPlatform: Platform?
    var status: Int = 0
    var forwardedAt: Int?
    var upstreamMicroseconds: Int?
    /// Something that the operator should know, though the request passed.
    var note: String?
    var heldBytes: Int = 0

    private let serial: UInt64

    init(
        _ exchange: any Exchange, judging request: consuming RequestHead, configuration: Configuration, now: Timestamp,
        serial: UInt64
    ) {
        self.request = request
        self.exchange = exchange
        self.configuration = configuration
        self.now = now
        self.serial = serial
    }

    var policy: Policy { configuration.policy }

    /// Fifteen hex digits, which a string holds without allocating. The serial is scrambled to hide the traffic's volume.
    var id: String {
        var mixed = (serial ^ serial >> 30) &* 0xbf58_476d_1ce4_e5b9
        mixed = (mixed ^ mixed >> 27) &* 0x94d0_49bb_1331_11eb
        return String(mixed >> 4 | 1 << 59, radix: 16)
    }

    var isFromTrustedProxy: Bool {
        isBehindOwnProxy || !configuration.policy.trustedProxies.isEmpty && isTrusted(exchange.peer)
    }

    /// The nearest address, reading `X-Forwarded-For` from the right, that is not a trusted proxy.
    var client: IPAddress {
        var client = exchange.peer
        guard isFromTrustedProxy, let list = request.headers.joined("x-forwarded-for") else { return client }
        for hop in list.split(separator: UInt8(ascii: ",")).suffix(16).reversed().map(\.trimmed.text) {
            guard let address = IPAddress(hop) ?? HostPort(hop, defaultPort: 0).flatMap({ IPAddress($0.host) }) else {
                break
            }
            client = address
            guard isTrusted(address) else { break }
        }
        return client
    }

    private func isTrusted(_ address: IPAddress) -> Bool {
        configuration.policy.trustedProxies.contains { $0.contains(address) }
    }

    /// Why the client says that it has no evidence.
    var unavailability: String? { request.headers["x-attest-unavailable"]?.text.clipped(to: 64) }
}

extension Headers {
    /// A header that may stand only once.
    func single(_ name: StaticString, else code: RefusalCode) throws -> ByteSlice? {
        guard case let count = self.count(name), count > 0 else { return nil }
        guard count == 1 else { throw Refusal(code, "repeated_header", "expected one \(name) header, saw \(count)") }
        return self[name]
    }
}
