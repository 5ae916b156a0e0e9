@_exported import Gateway
@_exported import Operations
@_exported import Platforms
@_exported import Policy
@_exported import Server
@_exported import Telemetry

package enum StoreKind: CaseIterable, Sendable { case sqlite, redis }

/// A gateway with a sample API and mock vendors, in memory or on loopback, under a clock that the test moves.
package final class GatewayFixture: @unchecked Sendable {
    /// The parts of the policy that a test may change.
    package struct Setup {
        package static let routes = """
            - {path: /public/**, proof: none}
            - {path: /token/**, proof: token}
            - {path: /dpop/**, proof: dpop}
            - {path: /attested/**, proof: attested}
            - {path: /strong/**, tier: strong}
            - {path: /low/**, tier: low}
            - {path: /debug/**, tier: debug}
            - {path: /**}
            """

        package var routes = Setup.routes
        package var top = ""
        package var limits = "enrollments: 100000/s, per_address: 100000/s"
        package var session = "keys: [session.pem]"
        package var apple: [String] = []
        package var android: [String] = []
        /// Nil for an app with no site.
        package var web: [String]?
        package var unattested = false
        /// By default the sample API.
        package var upstream: String?
        package var store = StoreKind.sqlite
        /// The `wait` of a Redis, if not the default.
        package var storeWait: String?
        /// Applied to the finished text.
        package var edit: (String) -> String = { $0 }
    }

    fileprivate enum Mode {
        /// No socket, but for a Redis that the test asks for. No background job: the test calls `catchUp`.
        case memory
        case sockets
        /// Nothing is started until the test calls `launch`, and the vendors keep real time.
        case binary
    }

    package let clock = TestClock()
    package let scratch = try! Scratch()
    package let mock: MockVendors
    package let arrivals = Collected<(head: RequestHead, body: Bytes)>()
    package var setup: Setup
    package private(set) var redis: RedisServer?
    package private(set) var runtimes: [GatewayRuntime] = []
    /// Empty in memory.
    package private(set) var gateways: [GatewayServer] = []
    package private(set) var clients: [HTTPClient] = []
    package private(set) var api = HostPort(host: "127.0.0.1", port: 9000)
    package private(set) var vendors = "http://127.0.0.1:9100"
    private let mode: Mode
    private let written = Collected<Bytes>()
    package private(set) var admins: [HTTPClient] = []
    private var servers: [HTTPServer] = []
    private var children: [Child] = []

    package var gateway: GatewayServer { gateways[0] }
    package var client: HTTPClient { clients[0] }

    fileprivate init(_ setup: Setup, mode: Mode) async throws {
        self.setup = setup
        self.mode = mode
        mock = mode == .binary ? MockVendors(simulation) : MockVendors(simulation, clock: clock.read)
        if mode != .memory {
            vendors = "http://\(try await serve(answerAsVendors).endpoint)"
            api = try await serve(answerAsAPI).endpoint
        }
        try simulation.save(to: scratch.path, vendors: vendors)
        if setup.store == .redis { redis = try await RedisServer() }
    }

    private var answerAsVendors: Answerer {
        let mock = mock
        return { try await mock.answer($0, on: Loops.peers) }
    }

    private var answerAsAPI: Answerer {
        let arrivals = arrivals
        return { exchange in try await SampleAPI.answer(exchange, until: .never) { arrivals.add(($0, $1)) } }
    }

    package func policyText(_ setup: Setup) -> String {
        let store = redis.map { redis in setup.storeWait.map { "{url: \"\(redis.url)\", wait: \($0)}" } ?? redis.url }
        return setup.edit(
            """
            listen: 127.0.0.1:0
            admin: 127.0.0.1:0
            store: \(store ?? "sqlite:store.db")
            session: {\(setup.session)}
            limits: {\(setup.limits)}
            upstreams: {api: \(setup.upstream ?? "\"http://\(api)\"")}
            routes:
            \(setup.routes)
            \(setup.top)
            \(simulation.policy(vendors: vendors, apple: setup.apple, android: setup.android, web: setup.web, unattested: setup.unattested))
            """)
    }

    package func writePolicy() throws -> String { try scratch.write("policy.yaml", policyText(setup)) }

    /// Adds a replica in this process, and gives a client for it.
    @discardableResult
    package func addGateway() async throws -> HTTPClient {
        let log = try Log(clock: clock.read) { [written] in written.add($0) }
        let configuration = try Configuration(Policy(path: writePolicy()), makingKey: true)
        var environment = Environment()
        guard mode == .memory else {
            environment.clocks = Clocks(wall: clock.read, lag: clock.readLag)
            let server = try await GatewayServer(
                configuration, loops: Loops.gateway, log: log, environment: environment)
            gateways.append(server)
            runtimes.append(server.runtime)
            admins.append(try await HTTPClient(HTTPURL(endpoint: server.adminEndpoint ?? api), on: Loops.peers))
            return try await connect(to: server.endpoint)
        }
        environment.clocks = Clocks(
            wall: clock.read, monotonic: clock.monotonic, lag: clock.readLag, queueTime: clock.queueTime)
        environment.vendors = MemoryVendors(answer: answerAsVendors)
        environment.connect = { [answerAsAPI] _, _, _ in MemoryUpstream(answerAsAPI) }
        let runtime = try await GatewayRuntime(
            configuration, loops: [Loops.gateway[runtimes.count % 2]], log: log, environment: environment)
        let url = HTTPURL(endpoint: HostPort(host: "127.0.0.1", port: 8080 + runtimes.count))
        runtimes.append(runtime)
        admins.append(HTTPClient(url, calling: try await runtime.adminHandler(main: nil)))
        clients.append(HTTPClient(url, calling: try await runtime.handlers()[0]))
        return clients[clients.count - 1]
    }

    /// In memory, a client of a replica at another address.
    package func client(at address: String, replica: Int = 0) async throws -> HTTPClient {
        HTTPClient(clients[replica].url, calling: try await runtimes[replica].handlers()[0], from: address)
    }

    /// Adds a replica that is the real binary.
    package func launch() async throws -> (process: Child, client: HTTPClient) {
        let child = try Child([Child.attestgate, "serve", "--policy", writePolicy()])
        children.append(child)
        try await eventually("the gateway to listen") { child.output.contains("\"listening\"") || !child.isRunning }
        let line = child.output.pieces("\n").first { $0.contains("\"listening\"") } ?? ""
        guard let endpoint = (try? JSON(parsing: line))?["address"].string.flatMap({ HostPort($0) }) else {
            throw OperatorError(child.errors)
        }
        return (child, try await connect(to: endpoint))
    }

    package func connect(to endpoint: HostPort, tls: TLSClient? = nil, http2: Bool = false) async throws -> HTTPClient {
        clients.append(
            try await HTTPClient(
                HTTPURL(isSecure: tls != nil, endpoint: endpoint), on: Loops.peers, tls: tls, http2: http2))
        return clients[clients.count - 1]
    }

    /// Starts a server of the test's own, which is stopped with the fixture.
    package func serve(settings: ServerSettings = ServerSettings(), _ answer: @escaping Answerer) async throws
        -> HTTPServer
    {
        servers.append(try await HTTPServer.local(on: Loops.peers, settings: settings, answer: answer))
        return servers[servers.count - 1]
    }

    /// Changes the policy of every replica in this process.
    package func reload(candidate: Setup? = nil, _ change: (inout Setup) throws -> Void = { _ in }) async throws {
        try change(&setup)
        let path = try writePolicy()
        let candidatePath = try candidate.map { try scratch.write("candidate.yaml", policyText($0)) }
        var succeeded = true
        for gateway in gateways where await !gateway.reload(path: path, candidatePath: candidatePath) {
            succeeded = false
        }
        for runtime in runtimes where mode == .memory {
            if await !runtime.reload(path: path, candidatePath: candidatePath) { succeeded = false }
        }
        guard !succeeded else { return }
        _ = try Configuration(Policy(path: path), makingKey: false)
        throw OperatorError("the reload failed")
    }

    /// Runs the first replica's background work now.
    package func catchUp() async throws { try await runtimes[0].catchUp() }

    fileprivate func stop() async {
        for client in clients + admins { await client.close() }
        for gateway in gateways { await gateway.stop() }
        for runtime in runtimes where mode == .memory { await runtime.stop() }
        for child in children { _ = try? await child.end(by: 9) }
        for server in servers { await server.shutDown() }
        try? await redis?.kill()
        // A test's `edit`, and its servers' answers, may hold the fixture.
        setup = Setup()
        servers = []
    }

    // MARK: Phones

    package func iPhone(_ change: (SimulatedIPhone) -> Void = { _ in }) throws -> SimulatedApp {
        let phone = try SimulatedIPhone(simulation, clock: clock.read)
        change(phone)
        return SimulatedApp(phone, client)
    }

    package func android(_ change: (SimulatedAndroid) -> Void = { _ in }) throws -> SimulatedApp {
        let phone = try SimulatedAndroid(simulation, clock: clock.read)
        change(phone)
        return SimulatedApp(phone, client)
    }

    package func debug() throws -> SimulatedApp {
        SimulatedApp(try DebugDevice(credential: simulation.debugCredential), client)
    }

    package func unattested(key: PrivateKey? = nil) throws -> SimulatedApp {
        SimulatedApp(try UnattestedDevice(sessionKey: key), client)
    }

    // MARK: Looking

    /// The refusal's code, or the status. A refused request must not have reached the API.
    package func outcome(_ request: Request, via other: HTTPClient? = nil) async throws -> String {
        let before = arrivals.items.count
        let response = try await (other ?? client).send(request)
        return response.status == 403 && arrivals.items.count > before ? "REFUSED, BUT FORWARDED" : response.outcome
    }

    /// How often each outcome came.
    package func outcomes(atOnce requests: [Request]) async throws -> [String: Int] {
        let client = client
        return try await withThrowingTaskGroup { group in
            for request in requests { group.addTask { try await client.send(request).outcome } }
            return try await group.reduce(into: [:]) { $0[$1, default: 0] += 1 }
        }
    }

    package var logText: String { Bytes(written.items.joined()).text }
    package var log: [JSON] { logText.pieces("\n").compactMap { try? JSON(parsing: $0) } }

    package func logLine(of response: Response) async throws -> JSON {
        let id = response.headers["x-request-id"]?.text ?? "none"
        try await eventually("a log line") { logText.contains(id) }
        return log.first { $0["request_id"].string == id } ?? .null
    }

    /// The code and the logged reason.
    package func why(_ request: Request) async throws -> String {
        let response = try await client.send(request)
        return response.status == 200
            ? "200" : response.outcome + " " + (try await logLine(of: response)["reason"].string ?? "")
    }

    package func alerts(_ cause: AlertCause) -> [JSON] { log.filter { $0["cause"].string == cause.rawValue } }

    package func admin(
        _ method: String, _ path: String, headers: [(name: String, value: String)] = [], replica: Int = 0
    ) async throws -> Response {
        try await sendAsAdmin(Request(method, path, headers: headers), replica: replica)
    }

    /// With the token that the gateway made, unless the request has its own.
    func sendAsAdmin(_ request: Request, replica: Int = 0) async throws -> Response {
        guard request.head.headers["authorization"] == nil, let token = runtimes[replica].configuration.consoleToken
        else { return try await admins[replica].send(request) }
        return try await admins[replica].send(request.with("Authorization", "Bearer " + token.text))
    }

    package func details(of app: SimulatedApp) async throws -> JSON {
        try await admin("GET", "/api/installs/" + (app.installID.base64Decoded ?? []).base64URL).json
    }

    /// A metric's series, each with its labels and `value`.
    package func series(_ metric: Metric) async throws -> [JSON] {
        try await admin("GET", "/api/overview").json["metrics"][metric.rawValue].array ?? []
    }
}

/// Runs a test on the pipeline itself, with no socket and no real clock.
package func withPipeline(
    _ configure: (inout GatewayFixture.Setup) -> Void = { _ in }, test: (GatewayFixture) async throws -> Void
) async throws {
    try await withFixture(.memory, configure, test: test)
}

/// Runs a test over real sockets. With `binary`, nothing is started until the test calls `launch`.
package func withGateway(
    binary: Bool = false, _ configure: (inout GatewayFixture.Setup) -> Void = { _ in },
    test: (GatewayFixture) async throws -> Void
) async throws {
    try await withFixture(binary ? .binary : .sockets, configure, test: test)
}

private func withFixture(
    _ mode: GatewayFixture.Mode, _ configure: (inout GatewayFixture.Setup) -> Void,
    test: (GatewayFixture) async throws -> Void
) async throws {
    var setup = GatewayFixture.Setup()
    configure(&setup)
    let fixture = try await GatewayFixture(setup, mode: mode)
    try await run {
        if mode != .binary { try await fixture.addGateway() }
        try await test(fixture)
    } finally: {
        await fixture.stop()
    }
}

package func get(_ target: String, _ headers: (name: String, value: String)...) -> Request {
    Request("GET", target, headers: headers)
}

extension Response {
    /// A header as the sample API received it.
    package func seen(_ name: String) -> String? { json["headers"][name].string }
}

extension SimulatedApp {
    package var iPhone: SimulatedIPhone { device as! SimulatedIPhone }
    package var android: SimulatedAndroid { device as! SimulatedAndroid }
    package var claims: JSON { (try? JWS(token).payload()) ?? .null }
}
