import HTTP
import Net
import Policy
import Primitives
import Simulator

/// What the gateway said when it refused.
struct Refusal {
    let code: String
    let action: RefusalAction?
    let requestID: String?

    /// Nil for a reply of the API.
    init?(_ headers: Headers) {
        guard let code = headers["x-attest-error"], let action = headers["x-attest-action"] else { return nil }
        self.code = code.text
        self.action = RefusalAction(rawValue: action.text)
        requestID = headers["x-request-id"]?.text
    }

    func `is`(_ other: RefusalCode) -> Bool { code == other.rawValue }
}

/// Signs requests as a debug install, and cures the refusals that a client can cure. It stays on one loop.
final class SigningClient {
    struct Settings: Sendable {
        let gateway: HTTPURL
        let credential: String
        var tls: TLSClient?
        /// The `Host` to send, and what proofs name, where those differ from the gateway's address.
        var host: String?
        var publicURL: HTTPURL?
        /// Evidence goes with every request, and not only where a route asks.
        var alwaysAttests: Bool = false
        /// Where the install is kept between runs.
        var keptAt: String?

        var authority: String { host ?? gateway.authority }
        var origin: String { publicURL?.origin ?? (gateway.isSecure ? "https://" : "http://") + authority }
    }

    /// A longer body is streamed, and so cannot be signed.
    static let maximumHeldBody: Int = 64 << 20
    /// The default `max_signed_body`. A longer body is signed only if its route asks.
    private static let usualSignedBody: Int = 1 << 20
    /// The gateway has the shorter timeouts, and says which one ran out.
    private static let timeout: TimeSpan = .hours(1)

    let settings: Settings
    private let connections: HTTPClient
    private let endpoints: HTTPClient
    private let obtaining: SingleFlight<Void> = SingleFlight()
    private var app: SimulatedApp
    private var renewAt: Timestamp = .distantPast

    init(_ settings: Settings, on loop: EventLoop) async throws {
        self.settings = settings
        let connections = try await HTTPClient(settings.gateway, on: loop, tls: settings.tls)
        self.connections = connections
        endpoints = HTTPClient(settings.gateway) { request, timeout in
            try await connections.send(request.with("Host", settings.authority), timeout: timeout)
        }
        let kept = settings.keptAt.flatMap(KeptInstall.init(at:))
        app = try Self.app(settings, calling: endpoints, key: kept?.key)
        if let kept { (app.installID, app.token, renewAt) = (app.device.thumbprint, kept.token, kept.renewAt) }
    }

    private static func app(_ settings: Settings, calling client: HTTPClient, key: PrivateKey?) throws -> SimulatedApp {
        let device = try DebugDevice(credential: settings.credential, sessionKey: key)
        let app = SimulatedApp(device, client, origin: settings.origin)
        app.proofHeader = "X-Attest-DPoP"
        return app
    }

    var installID: String { app.installID }
    var tier: String { app.tier }

    // MARK: Tokens

    /// Throws `SimulatedApp.Refused` if the gateway gives none.
    func obtainToken(replacing refused: String? = nil) async throws {
        guard renewAt <= .now || app.token == refused else { return }
        try await obtaining.run {
            // Once more, since a gateway that restarts forgets its challenges and drops its connections.
            do { try await renewOrEnroll() } catch let refused as SimulatedApp.Refused {
                guard Refusal(refused.response.headers)?.is(.challengeInvalid) == true else { throw refused }
                try await renewOrEnroll()
            } catch UpstreamError.unavailable { try await renewOrEnroll() }
            renewAt = .now + .milliseconds(app.lifetime.milliseconds * 9 / 10)
            if let path = settings.keptAt {
                KeptInstall(key: app.device.sessionKey, token: app.token, renewAt: renewAt).save(at: path)
            }
        }
    }

    /// An install that is revoked or banned is never replaced, since that would undo an operator's decision.
    private func renewOrEnroll() async throws {
        if !app.installID.isEmpty {
            do { return try await app.renew() } catch let refused as SimulatedApp.Refused {
                guard let refusal = Refusal(refused.response.headers),
                    refusal.action == .enroll || refusal.is(.evidenceInvalid)
                else { throw refused }
            }
        }
        let new = try Self.app(settings, calling: endpoints, key: nil)
        let challenge = try await new.challenge("enroll")
        // Something that answers every path is no gateway, and must not be sent the credential.
        guard !challenge.isEmpty else { throw OperatorError("it gives no challenge, so it is no gateway") }
        try await new.obtainToken(by: new.enrolment(challenge: challenge))
        app = new
    }

    // MARK: Requests

    /// Sends a request, and streams the last reply to `client`, as `edit` leaves its head. Gives the refusal, if it is one.
    func send(
        _ head: RequestHead, body: Relay.Body, to client: any Exchange, edit: (inout Headers) -> Void = { _ in }
    ) async throws -> Refusal? {
        var request = Request(head.method, "/")
        request.head = head
        for name: StaticString in ["x-attest-token", "x-attest-evidence", "expect"] {
            request.head.headers.remove(name)
        }
        request = request.with("Host", settings.authority)
        var isHeld = false
        if case .held(let pieces) = body {
            let bytes = Bytes(pieces.joined())
            (request.body, isHeld) = (bytes, true)
            request.head.hasBody = !bytes.isEmpty
            request.head.contentLength = bytes.isEmpty ? nil : bytes.count
            if bytes.isEmpty { request.head.settleAsEmpty() }
        }
        let signed: SimulatedApp.Level = settings.alwaysAttests ? .attested : .signed
        var level = isHeld && (request.body.count <= Self.usualSignedBody || settings.alwaysAttests) ? signed : .dpop
        // A stream cannot be sent twice, so it starts with a token that is known to be good.
        var refusedToken = isHeld ? nil : app.token
        var cured: Set<String> = []
        while true {
            try await obtainToken(replacing: refusedToken.take())
            let token = app.token
            let signedHead = try await app.sign(request, level).head
            guard let relay = connections.relay(timeout: Self.timeout) else { throw SocketError.closed }
            do {
                var reply = try await relay.send(signedHead, body: body, for: client)
                let refusal = Refusal(reply.headers)
                // Where the route asked for the body's hash, its size is the true cause.
                if cured.contains(RefusalCode.proofMissing.rawValue) { cured.insert(RefusalCode.bodyTooLarge.rawValue) }
                guard isHeld, let refusal, let cure = cure(for: refusal, of: head, at: level),
                    cured.insert(refusal.code).inserted
                else {
                    edit(&reply.headers)
                    do { try await relay.deliver(reply, to: client) } catch { throw CutReply(cause: error) }
                    await relay.finish(for: client)
                    return refusal
                }
                level = cure.level
                if cure.needsToken { refusedToken = token }
                await relay.finish(for: client)
            } catch {
                await relay.finish(for: client)
                throw error
            }
        }
    }

    /// How to send a request again that did not reach the API. A rate limit or an outage is left for the caller to see.
    private func cure(for refusal: Refusal, of head: RequestHead, at level: SimulatedApp.Level)
        -> (level: SimulatedApp.Level, needsToken: Bool)?
    {
        switch (refusal.action, RefusalCode(rawValue: refusal.code)) {
        case (.refresh, _), (.reattest, _), (.enroll, _): (level, true)
        case (.attestRequest, _): (.attested, false)
        case (_, .bodyTooLarge) where level != .dpop: (.dpop, false)
        case (_, .proofMissing) where level == .dpop: (.signed, false)
        case (_, .challengeInvalid): (level, false)
        case (_, .proofReplayed) where head.isIdempotent: (level, false)
        default: nil
        }
    }
}

/// The reply had begun, and did not end.
struct CutReply: Error, CustomStringConvertible {
    let cause: any Error

    var description: String { "the reply was cut short: \(cause)" }
}
