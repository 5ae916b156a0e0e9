import HTTP
import Net
import Primitives
import Simulator

/// Signs whatever a local program sends it, and passes the gateway's reply back.
final class SigningProxy: HTTPHandler {
    private static let maximumConnections: Int = 1024
    private static let maximumHeadSize: Int = 128 << 10
    /// For the bodies of all requests in flight.
    private static let maximumHeldBytes: Int = 512 << 20
    /// For a client that stops in the middle of its body.
    private static let bodyTimeout: TimeSpan = .seconds(60)

    private let client: SigningClient
    private let port: Int
    private let loop: EventLoop
    private var heldBytes: Int = 0
    private var lastComplaint: String?

    private init(_ client: SigningClient, port: Int, on loop: EventLoop) {
        self.client = client
        self.port = port
        self.loop = loop
    }

    static func serve(_ client: SigningClient, at endpoint: HostPort, on loop: EventLoop) async throws -> HTTPServer {
        Listener.raiseDescriptorLimit()
        let listener = try Listener(endpoint)
        var settings = ServerSettings()
        (settings.maximumConnections, settings.maximumHeadSize) = (maximumConnections, maximumHeadSize)
        let proxy = SigningProxy(client, port: listener.endpoint.port, on: loop)
        return try await HTTPServer(listener, settings: settings, handlers: [LoopBound(proxy, on: loop)])
    }

    func handle(_ exchange: any Exchange) async {
        var head = exchange.request
        guard let origin = ProxyOrigin(of: head, port: port, gateway: client.settings) else {
            let why =
                "it signs only for programs on this machine, and the request has a foreign Host, Origin or Referer"
            return await answer(
                exchange, 403, why + ", or comes from another site's page. Use it as the base URL, and not as a proxy")
        }
        let isBrowser = head.headers["sec-fetch-site"] != nil
        head.headers.removeHopByHop(keeping: "authorization")
        origin.rewrite(request: &head.headers)
        var held = 0
        defer { heldBytes -= held }
        do {
            let body = try await body(of: exchange, counting: &held)
            let refusal = try await client.send(head, body: body, to: exchange) {
                origin.rewrite(reply: &$0, forBrowser: isBrowser)
            }
            if let refusal { note(refusal, of: head) }
        } catch is CutReply {
            exchange.abort()
        } catch let fault as HTTPFault {
            let why = fault == .overloaded ? "too many uploads at once" : fault.description
            await answer(exchange, fault == .overloaded ? 503 : fault == .tooSlow ? 408 : 400, why)
        } catch {
            guard let response = (error as? SimulatedApp.Refused)?.response, let refusal = Refusal(response.headers)
            else { return await answer(exchange, 502, client.explanation(of: error)) }
            note(refusal, of: head)
            await exchange.send(response)
        }
    }

    /// The whole body, so that it can be signed, unless it is too long to hold.
    private func body(of exchange: any Exchange, counting held: inout Int) async throws -> Relay.Body {
        let request = exchange.request
        guard request.hasBody else { return .held([]) }
        if request.expectsContinue { exchange.begin(ResponseHead(status: 100)) }
        guard request.contentLength ?? 0 <= SigningClient.maximumHeldBody else { return .streamed(exchange) }
        var body = Bytes()
        while body.count <= SigningClient.maximumHeldBody {
            switch try exchange.poll() {
            case .data(let bytes):
                guard heldBytes + bytes.count <= Self.maximumHeldBytes else { throw HTTPFault.overloaded }
                heldBytes += bytes.count
                held += bytes.count
                body += bytes
            case .end: return .held([body[...]])
            case nil:
                guard try await exchange.awaitBody(until: loop.now + Self.bodyTimeout) else { throw HTTPFault.tooSlow }
            }
        }
        return .streamed(BegunBody(body[...], then: exchange))
    }

    private func answer(_ exchange: any Exchange, _ status: Int, _ why: String) async {
        let text = "attestgate call: " + why
        complainOnce(about: why, text)
        await exchange.send(Response(status: status, type: "text/plain", body: (text + "\n").bytes))
    }

    private func note(_ refusal: Refusal, of head: RequestHead) {
        complainOnce(about: refusal.code, "\(head.method) \(head.path.text): " + refusal.explanation(for: client))
    }

    /// A suite can meet one cause a thousand times in a row.
    private func complainOnce(about cause: String, _ text: String) {
        if cause != lastComplaint { complain(text) }
        lastComplaint = cause
    }
}

/// A body whose beginning has been read already.
private final class BegunBody: BodySource {
    private var beginning: ByteSlice?
    private let rest: any BodySource

    init(_ beginning: ByteSlice, then rest: any BodySource) {
        self.beginning = beginning
        self.rest = rest
    }

    func poll() throws -> BodyPart? { try beginning.take().map(BodyPart.data) ?? rest.poll() }
    func awaitBody(until deadline: Deadline) async throws -> Bool { try await rest.awaitBody(until: deadline) }
}
