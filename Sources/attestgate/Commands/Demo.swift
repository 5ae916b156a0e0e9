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
        options: [Option("keep", nil, "Leave it running, with an hour of mixed traffic for the console")]
    ) { arguments in
        let simulation = try Simulation()
        let loop = try EventLoop()
        let directory = (environmentVariable("TMPDIR") ?? "/tmp") + "/attestgate-demo-" + Bytes.random(6).hex
        defer {
            let store = ["", "-wal", "-shm", ".lock", ".admin-token"].map { "attestgate.db" + $0 }
            for name in simulation.fileNames + store + ["policy.yaml", ""] { File.remove("\(directory)/\(name)") }
        }
        let mock = MockVendors(simulation)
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
        let gateway = try await GatewayServer(configuration, loops: [EventLoop()], log: Log { _ in })
        let client = try await HTTPClient(HTTPURL(endpoint: gateway.endpoint), on: loop)

        say(
            "A gateway is at http://\(gateway.endpoint), in front of a sample API. The phones are simulated, under test roots.\n"
        )
        let isRight = try await DemoStory(simulation: simulation, client: client, arrivals: arrivals).tell()
        if arguments.has("keep"), isRight, let link = gateway.consoleLink {
            say(
                "\nDashboard: \(link)\nMore phones: attestgate simulate phone \(directory) --url http://\(gateway.endpoint)\nPress Ctrl-C to stop."
            )
            Task.detached(executorPreference: loop) {
                try await DemoTraffic(simulation, client: client, mock: mock, on: loop).run(for: .hours(1))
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
        upstreams: {api: "http://\(api)"}
        routes:
          - {path: /health, proof: none}
          - {path: /payments/**, proof: attested, tier: strong}
          - {path: /search, tier: \(searchTier)}
          - {path: /catalog, tier: low}
          - {path: /feed/**, mode: observe}
          - {path: /**}

        """
    }
}
