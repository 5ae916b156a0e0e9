import Gateway
import HTTP
import Net
import Policy
import Primitives
import Server
import Simulator

extension Command {
    static let demo: Command = Command(
        name: "demo", summary: "Show a gateway, a sample API and simulated phones; needs no account, server or file",
        options: [Option("keep", nil, "Leave it running, with a simulated past and an hour of traffic for the console")]
    ) { arguments in
        let simulation = try Simulation()
        let loop = try EventLoop()
        let directory = (environmentVariable("TMPDIR") ?? "/tmp") + "/attestgate-demo-" + Bytes.random(6).hex
        defer {
            let store = ["", "-wal", "-shm", ".lock", ".admin-token"].map { "attestgate.db" + $0 }
            for name in simulation.fileNames + store + ["policy.yaml", ""] { File.remove("\(directory)/\(name)") }
        }
        let clock = DemoClock(behindBy: arguments.has("keep") ? DemoFleet.history : .zero)
        let mock = MockVendors(simulation, clock: clock.wall)
        let arrivals = ConcurrencyLimit()
        let vendors = "http://\(try await mock.serve(on: loop).endpoint)"
        let api = try await SampleAPI.serve(on: loop) { _, _ in _ = arrivals.acquire(limit: .max) }
        try simulation.save(to: directory, vendors: vendors)
        let apps = simulation.policy(vendors: vendors, apple: [Simulation.fraudMetricSetting], web: [])
        let live = demoPolicy(api: api.endpoint, searchTier: "low") + apps
        let path = directory + "/policy.yaml"
        try File.create(path, live)
        let candidate = try Policy(
            yaml: (demoPolicy(api: api.endpoint, searchTier: "standard") + apps).bytes, path: path
        ) { _ in nil }
        let configuration = try Configuration(Policy(path: path), candidate: Candidate(candidate), makingKey: true)
        var environment = Environment()
        environment.clocks = Clocks(wall: clock.wall)
        let gateway = try await GatewayServer(
            configuration, loops: [EventLoop()], log: Log { _ in }, environment: environment)
        let client = try await HTTPClient(HTTPURL(endpoint: gateway.endpoint), on: loop)

        say(
            "A gateway is at http://\(gateway.endpoint), in front of a sample API. The phones are simulated, under test roots.\n"
        )
        let fleet = try DemoFleet(simulation, client: client, mock: mock, clock: clock, on: loop)
        if arguments.has("keep") {
            say("Three days of enrolments are being simulated.\n")
            try await fleet.liveThroughHistory()
        }
        let console = try await HTTPClient(HTTPURL(endpoint: gateway.adminEndpoint ?? .anyLoopbackPort), on: loop)
        let admin = HTTPClient(console.url) { request, _ in
            try await console.send(request.with("Authorization", "Bearer " + (configuration.consoleToken?.text ?? "")))
        }
        let isRight = try await DemoStory(simulation: simulation, client: client, admin: admin, arrivals: arrivals)
            .tell()
        if arguments.has("keep"), isRight, let link = gateway.consoleLink {
            say(
                "\nDashboard: \(link)\nAn attack to stop: \(link)#/abuse\nMore phones: attestgate simulate phone \(directory) --url http://\(gateway.endpoint)\nPress Ctrl-C to stop."
            )
            Task.detached(executorPreference: loop) {
                try await fleet.run(for: .hours(1))
            }
            try await untilTerminated(on: loop)
        }
        await gateway.stop()
        if !isRight { throw Failed() }
    }

    private static func demoPolicy(api: HostPort, searchTier: String) -> String {
        """
        listen: 127.0.0.1:0
        admin: 127.0.0.1:0
        session: {keys: [session.pem]}
        limits: {enrollments: 1000/s, per_address: 1000/s}
        trusted_proxies: [127.0.0.1]
        upstreams: {api: "http://\(api)"}
        routes:
          - {path: /health, proof: none}
          - {path: /payments/**, proof: attested, tier: strong}
          - {path: /search, tier: \(searchTier)}
          - {path: /signup, tier: low, on_signal: deny}
          - {path: /login, tier: low, rate_limit: [{by: body.username, rate: 5/h, count: [401]}]}
          - {path: /catalog, tier: low}
          - {path: /feed/**, mode: observe}
          - {path: /**}

        """
    }
}
