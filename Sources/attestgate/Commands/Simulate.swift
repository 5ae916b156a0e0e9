import HTTP
import Net
import Primitives
import Simulator

extension Command {
    private enum DeviceKind: String, CaseIterable { case apple, android, classic, rooted, browser, debug, unattested }
    private enum ProofKind: String, CaseIterable { case none, token, dpop, signed, attested, sealed }

    private static let listen: Option = Option("listen", "ADDRESS", "Where to listen")

    static let simulate: [Command] = [
        Command(
            name: "simulate init", operands: ["DIRECTORY"],
            summary: "Make test roots, keys, and a policy.yaml that trusts them",
            options: [
                Option("listen", "ADDRESS", "The gateway's address (default 127.0.0.1:8080)"),
                Option("upstream", "URL", "The API (default http://127.0.0.1:9000)"),
                Option("vendors", "URL", "Where `simulate vendors` will run (default http://127.0.0.1:9100)"),
                Option("store", "URL", "The store (default SQLite in DIRECTORY)"),
                Option("web-origin", "URL", "Also admit browsers on this origin, with a mock Turnstile"),
            ], run: writeSimulation),
        Command(
            name: "simulate vendors", operands: ["DIRECTORY"],
            summary: "Run mock Apple, Google and Turnstile services (default port 9100)", options: [listen]
        ) { arguments in
            let mock = MockVendors(try Simulation(from: arguments.operands[0]))
            let loop = try EventLoop()
            let server = try await mock.serve(
                on: loop, at: arguments.endpoint("listen") ?? HostPort(host: "127.0.0.1", port: 9100))
            say("Mock Apple, Google and Turnstile are at http://\(server.endpoint)")
            try await untilTerminated(on: loop)
        },
        Command(
            name: "simulate api", summary: "Run a sample API that answers with what it received (default port 9000)",
            options: [listen]
        ) { arguments in
            let loop = try EventLoop()
            let server = try await SampleAPI.serve(
                on: loop, at: arguments.endpoint("listen") ?? HostPort(host: "127.0.0.1", port: 9000))
            say("The sample API is at http://\(server.endpoint)")
            try await untilTerminated(on: loop)
        },
        Command(
            name: "simulate phone", operands: ["DIRECTORY"],
            summary: "Enrol one simulated phone, renew, and call the API",
            options: [
                Option("url", "URL", "The gateway (default http://127.0.0.1:8080)"),
                .authority,
                Option("device", "KIND", "apple (default), android, classic, rooted, browser, debug or unattested"),
                Option("app", "NAME", "The app of a device without evidence (default shop)"),
                Option("web-origin", "URL", "The browser's page (default \(SimulatedBrowser.origin))"),
                Option("user", "ID", "Have the sample API name this user, as after a sign-in"),
                Option("step-up", "SECONDS", "With --user, have the sample API say that they passed a second factor"),
                Option("key", "FILE", "Keep the phone's key here, so that each run is the same install"),
                Option("defect", "NAME", "One thing to get wrong, such as resigned or untrusted-root"),
                Option("proof", "LEVEL", "none, token, dpop, signed (default), attested or sealed"),
                Option("method", "METHOD", "The call's method (default GET)"),
                Option("path", "PATH", "The call's target (default /items); repeat it for more, up to a refusal"),
                Option("body", "TEXT", "The call's body. JSON is sent as application/json"),
                Option(
                    "header", "LINE", "A header of the call, such as Authorization, as 'Name: value'; may be repeated"),
                Option("manufacturer", "NAME", "The maker that the phone states"),
                Option("model", "NAME", "The model that it states"),
                Option("os-version", "VERSION", "The version of its system, such as 14 or 18.2"),
                Option("headers", nil, "Print the call's headers, for `curl -H @FILE`, instead of making it"),
            ], run: runPhone),
    ]

    @Sendable private static func writeSimulation(_ arguments: Arguments) async throws {
        let directory = arguments.operands[0]
        let simulation = try Simulation()
        guard !File.exists(directory + "/policy.yaml") else {
            throw OperatorError("\(directory) holds a simulation already; name a new directory")
        }
        let vendors = try arguments.url("vendors")?.origin ?? "http://127.0.0.1:9100"
        let site = try arguments.url("web-origin")?.origin
        let webRoute = site.map { "\n  - {path: /web/**, tier: low, cors: {origins: [\"\($0)\"]}}" } ?? ""
        let policy = """
            # For simulated phones only: it trusts the test roots beside it, and no real phone.
            listen: "\(try arguments.endpoint("listen")?.description ?? "127.0.0.1:8080")"
            store: "\(arguments["store"] ?? "sqlite:attestgate.db")"
            session: {keys: [session.pem]}
            # A simulated fleet has one address, and no vendor to spare.
            limits: {enrollments: 1000000/s, per_address: 1000000/s, proofs_per_install: 1000000/s}
            upstreams:
              api: "\(try arguments.url("upstream")?.origin ?? "http://127.0.0.1:9000")"
            routes:
              - {path: /public/**, proof: none}
              - {path: /token/**, proof: token, tier: debug}
              - {path: /dpop/**, proof: dpop, tier: debug}
              - {path: /attested/**, proof: attested}\(webRoute)
              - {path: /**}

            """
        try simulation.save(to: directory, vendors: vendors)
        let apps = simulation.policy(
            vendors: vendors, apple: ["signed_requests: true"], web: site == nil ? nil : [], webOrigin: site ?? "")
        try File.create(directory + "/policy.yaml", policy + apps, secret: true)
        try File.create(directory + "/debug-credential", simulation.debugCredential + "\n", secret: true)
        say("Wrote \(directory). Run each of these in a terminal of its own:\n")
        let listening = { (name: String) in try arguments.url(name).map { " --listen \($0.endpoint)" } ?? "" }
        for line in [
            try "simulate vendors \(directory)" + listening("vendors"), try "simulate api" + listening("upstream"),
            "serve --policy \(directory)/policy.yaml",
            "simulate phone \(directory)" + (arguments["listen"].map { " --url http://\($0)" } ?? ""),
        ] {
            say("  attestgate " + line)
        }
    }

    private static func phoneRequests(_ arguments: Arguments) throws -> [Request] {
        let targets = arguments.has("path") ? arguments.all("path") : ["/items"]
        if let wrong = targets.first(where: { !$0.hasPrefix("/") }) {
            throw UsageError("--path takes a path that starts with /, not \(wrong.redacted)")
        }
        let user = try arguments.parsed("user", "text on one line") { $0.isHeaderValue ? $0 : nil }
        let stepUp = try arguments.number("step-up", in: 1...2_592_000)
        let body = arguments["body"]?.bytes ?? []
        let method = try arguments.method("method") ?? "GET"
        return try (arguments.has("headers") ? targets.suffix(1) : targets).map { target in
            let request = try arguments.request(method, target, body: body)
            return request.with("X-Sample-User", user).with("X-Sample-Step-Up", stepUp.map(String.init))
        }
    }

    private static func keptKey(at path: String) throws -> PrivateKey {
        if !File.exists(path) { try File.create(path, PrivateKey(generating: .p256).pem, secret: true) }
        return try PrivateKey(pem: File.read(path))
    }

    private static func device(_ kind: DeviceKind, _ arguments: Arguments) throws -> any SimulatedDevice {
        let directory = arguments.operands[0]
        guard !arguments.has("key") || ![.apple, .browser].contains(kind) else {
            throw UsageError("--key needs --device android, classic, rooted, debug or unattested")
        }
        let key = try arguments["key"].map(keptKey)
        let system = try arguments.parsed("os-version", "a version such as 14 or 18.2") { text -> [Int]? in
            let parts = text.pieces(".").map { Int($0) ?? -1 }
            return parts.count <= 3 && parts.allSatisfy((0...99).contains) ? parts : nil
        }
        switch kind {
        case .debug:
            let credential = try Arguments.debugCredential(orIn: directory + "/debug-credential")
            return try DebugDevice(
                credential: credential ?? Simulation(from: directory).debugCredential, sessionKey: key)
        case .unattested: return try UnattestedDevice(app: arguments["app"] ?? "shop", sessionKey: key)
        case .apple:
            let iPhone = try SimulatedIPhone(Simulation(from: directory))
            if let version = arguments["os-version"] { iPhone.osVersion = version }
            return iPhone
        case .browser:
            let browser = try SimulatedBrowser(Simulation(from: directory))
            if let page = try arguments.url("web-origin") { browser.hostname = page.endpoint.host }
            return browser
        case .android, .classic, .rooted:
            let android = try SimulatedAndroid(Simulation(from: directory), sessionKey: key)
            if kind == .classic { android.tokens = .classic }
            if kind == .rooted { android.root() }
            if let system { android.osVersion = (system + [0, 0]).prefix(3).reduce(0) { $0 * 100 + $1 } }
            return android
        }
    }

    @Sendable private static func runPhone(_ arguments: Arguments) async throws {
        let kind = try arguments.choice("device") ?? DeviceKind.apple
        let device = try device(kind, arguments)
        let page = try arguments.url("web-origin")
        device.defect = try arguments.choice("defect")
        let url = try arguments.url("url") ?? HTTPURL(endpoint: HostPort(host: "127.0.0.1", port: 8080))
        var client = try await HTTPClient(url, on: EventLoop(), tls: arguments.authorities())
        if kind == .browser { client = client.onPage(at: page?.origin ?? SimulatedBrowser.origin) }
        let app = SimulatedApp(device, client, origin: url.origin)
        app.statedDevice = .of([
            "manufacturer": arguments["manufacturer"], "model": arguments["model"],
            "os_version": arguments["os-version"],
        ])
        let requests = try phoneRequests(arguments)
        let proof = try arguments.choice("proof") ?? ProofKind.signed
        app.asksForSeal = proof == .sealed
        do {
            try await app.enroll().renew(withEvidence: true)
            complain("Enrolled and renewed as \(app.installID), tier \(app.tier).")
            let level = SimulatedApp.Level(rawValue: proof.rawValue)
            for request in requests {
                let signed = if let level { try await app.sign(request, level) } else { try app.sealed(request) }
                guard !arguments.has("headers") else {
                    return say(signed.head.headers.pairs.map { "\($0.name): \($0.value)" }.joined(separator: "\n"))
                }
                let response = try await app.client.send(signed)
                say("\(response.status) \(response.body.text)")
                if response.status >= 400 { throw Failed() }
            }
        } catch let refused as SimulatedApp.Refused {
            say("\(refused.response.status) \(refused.response.body.text)")
            throw Failed()
        }
    }
}
