import Gateway
import HTTP
import Net
import Primitives
import Server
import Simulator

extension Command {
    private static let bodyOptions: [String] = ["data", "data-binary", "data-raw", "json"]
    /// So that a script can tell a gateway that refuses from one that is not there.
    private static let unanswered: Failed = Failed(status: 3)

    static let call: Command = Command(
        name: "call", operands: ["URL"],
        summary: "Send a request signed with ATTESTGATE_DEBUG_CREDENTIAL, or run a proxy that signs",
        options: [
            Option("request", short: "X", "METHOD", "The method (default GET, or POST with a body)"),
            Option("header", short: "H", "LINE", "A header, as 'Name: value' or @FILE; may be repeated"),
            Option("data", short: "d", "DATA", "The body: text, or the bytes of @FILE or @-. Repeats are joined by &"),
            Option("data-binary", "DATA", "The same"), Option("data-raw", "TEXT", "The same, where @ means nothing"),
            Option("json", "DATA", "The same, always as application/json"),
            Option("include", short: "i", nil, "Print the reply's status and headers too"),
            Option("silent", short: "s", nil, "Changes nothing, since no progress is shown"),
            Option("attested", nil, "Send evidence without being asked, as for an observed route"), .authority,
            Option("public-url", "URL", "What proofs name, if the policy's public_url differs from URL"),
            Option("listen", "ADDRESS", "Sign whatever is sent to this loopback address, such as 127.0.0.1:8000"),
        ]
    ) { arguments in
        let url = try callURL(arguments.operands[0])
        let endpoint = try proxyEndpoint(arguments, for: url)
        guard let credential = try Arguments.debugCredential() else {
            throw UsageError("set \(Arguments.credentialVariable); `attestgate debug-credential` makes a credential")
        }
        var draft = SigningClient.Settings(
            gateway: HTTPURL(isSecure: url.isSecure, endpoint: url.endpoint), credential: credential,
            tls: try arguments.authorities(), publicURL: try arguments.url("public-url"),
            alwaysAttests: arguments.has("attested"))
        let loop = try EventLoop()
        if let endpoint { return try await runProxy(draft, at: endpoint, on: loop) }
        let request = try request(arguments, to: url)
        draft.host = request.head.headers["host"]?.text
        draft.keptAt = KeptInstall.path(for: url.origin + " " + draft.authority, credential: credential)
        try await loop.run { [draft] in
            let client = try await SigningClient(draft, on: loop)
            let printer = ReplyPrinter(for: request.head, includesHead: arguments.has("include"))
            let refusal: Refusal?
            do { refusal = try await client.send(request.head, body: .held([request.body[...]]), to: printer) } catch {
                throw printer.fault ?? report(error, of: client, printingTo: printer)
            }
            guard let refusal else { return }
            complain(refusal.explanation(for: client))
            throw Failed()
        }
    }

    private static func runProxy(_ settings: SigningClient.Settings, at endpoint: HostPort, on loop: EventLoop)
        async throws
    {
        let server = try await loop.run {
            let client = try await SigningClient(settings, on: loop)
            do { try await client.obtainToken() } catch { throw report(error, of: client, printingTo: nil) }
            let server = try await SigningProxy.serve(client, at: endpoint, on: loop)
            say("http://\(server.endpoint) signs for \(settings.gateway), as \(client.installID), tier \(client.tier).")
            return server
        }
        // SIGHUP too, so that no proxy goes on signing after its terminal has closed.
        for await _ in try await ProcessSignal.stream(on: loop) { break }
        await server.shutDown(grace: .seconds(1))
    }

    private static func report(_ error: any Error, of client: SigningClient, printingTo printer: ReplyPrinter?)
        -> Failed
    {
        guard let response = (error as? SimulatedApp.Refused)?.response, let refusal = Refusal(response.headers) else {
            complain("attestgate call: " + client.explanation(of: error))
            return unanswered
        }
        var head = ResponseHead(status: response.status, headers: response.headers)
        head.contentLength = response.body.count
        printer?.begin(head)
        printer?.write(response.body[...])
        printer?.end(trailers: nil)
        complain(refusal.explanation(for: client))
        return Failed()
    }

    /// As an address bar takes it. Without a scheme, only loopback is sent the credential in clear text.
    private static func callURL(_ text: String) throws -> HTTPURL {
        let typed = (text.cut(at: "#")?.before ?? text).trimmed
        let hasScheme = typed.prefix { $0 != "?" }.contains("://")
        let local = HTTPURL("http://" + typed).flatMap { $0.endpoint.isLoopback ? $0 : nil }
        guard !typed.hasPrefix("agd_"), let url = hasScheme ? HTTPURL(typed) : local ?? HTTPURL("https://" + typed)
        else {
            throw UsageError("URL must be like https://staging.example.com/items, not \(text.redacted)")
        }
        let target = url.target.utf8.map { $0 > 0x20 && $0 < 0x7f ? [$0].text : "%" + [$0].hex.uppercased() }.joined()
        return HTTPURL(
            isSecure: url.isSecure, endpoint: url.endpoint, target: target.hasPrefix("/") ? target : "/" + target)
    }

    private static func proxyEndpoint(_ arguments: Arguments, for url: HTTPURL) throws -> HostPort? {
        let endpoint = try arguments.parsed("listen", "a loopback address and a port, such as 127.0.0.1:8000") {
            HostPort($0.slice.decimal == nil ? $0 : "127.0.0.1:" + $0).flatMap { $0.isLoopback ? $0 : nil }
        }
        guard let endpoint else { return nil }
        if let other = (["request", "header", "include"] + bodyOptions).first(where: arguments.has) {
            throw UsageError("--\(other) is for one request; leave it or --listen out")
        }
        guard url.target == "/" else { throw UsageError("with --listen, URL has no path: \(url.origin)") }
        return endpoint
    }

    private static func request(_ arguments: Arguments, to url: HTTPURL) throws -> Request {
        let parts = try bodyOptions.flatMap { name in
            try arguments.all(name).map { name == "data-raw" ? $0.bytes : try Arguments.contents(of: $0) }
        }
        let isJSON = arguments.has("json")
        var usual = [
            ("User-Agent", "attestgate/\(attestgateVersion)"), ("Accept", isJSON ? "application/json" : "*/*"),
        ]
        if !parts.isEmpty {
            usual.append(("Content-Type", isJSON ? "application/json" : "application/x-www-form-urlencoded"))
        }
        let body = parts.dropFirst().reduce(parts.first ?? []) { $0 + (isJSON ? "" : "&").bytes + $1 }
        let method = try arguments.method("request") ?? (parts.isEmpty ? "GET" : "POST")
        return try arguments.request(method, url.target, body: body, usual: usual)
    }
}
