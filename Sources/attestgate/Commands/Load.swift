import HTTP
import Net
import Primitives
import Simulator

extension Command {
    private static let scenarioNames: String =
        (LoadScenario.allCases.map(\.rawValue) + Attack.Kind.allCases.map(\.rawValue)).joined(separator: ", ")

    static let load: Command = Command(
        name: "load", summary: "Load a gateway of your own with simulated phones",
        options: [
            Option("url", "URL", "The gateway (default http://127.0.0.1:8080)"),
            Option("simulation", "DIRECTORY", "From `simulate init`; without it, ATTESTGATE_DEBUG_CREDENTIAL is used"),
            Option("scenario", "NAME", scenarioNames + " (default signed)"),
            Option(
                "rate", "N",
                "Operations a second (default 1000, or 50 in an attack); 0 for as many as the connections allow"),
            Option("duration", "TIME", "How long (default 10s; at most 24h)"),
            Option("warm-up", "TIME", "Send for this long first, without counting"),
            Option("installs", "N", "Simulated installs (default 200, or 4 in an attack)"),
            Option("connections", "N", "Operations in flight at most (default 64, or 4 in an attack)"),
            Option("platform", "NAME", "apple, android, or both (default)"),
            Option("method", "METHOD", "The calls' method (default GET, or POST in an attack)"),
            Option(
                "path", "PATH",
                "The calls' target (default as in the policy of `simulate init`; in an attack, /signup or /login)"),
            Option("body-size", "BYTES", "Random bytes in each call's body"),
            Option("public-url", "URL", "What proofs name, if not --url"),
            Option("ca", "FILE", "The authority of an https gateway"), Option("http2", nil, "Use HTTP/2"), .json,
        ]
    ) { arguments in
        let url = try arguments.url("url") ?? HTTPURL(endpoint: HostPort(host: "127.0.0.1", port: 8080))
        let plan = try plan(from: arguments, url: url)
        let makeDevice = try devices(from: arguments)
        let loop = try EventLoop()
        let tls = try arguments["ca"].map { try TLSClient(authorityPath: $0, http2: arguments.has("http2")) }
        Listener.raiseDescriptorLimit()
        let client = try await HTTPClient(url, on: loop, tls: tls, http2: arguments.has("http2"))
        let report = try await loop.run {
            let run = LoadRun(plan, client: client, on: loop, makeDevice: makeDevice)
            do { try await run.prepare() } catch let missing as SimulatedSeal.NotOffered {
                throw OperatorError(missing.description)
            } catch {
                throw OperatorError(
                    "the fleet cannot enrol at \(url.origin): \(error); the gateway's log says why. Simulated phones "
                        + "need `apps` and `vendors` as they stand in the simulation's policy.yaml")
            }
            try await run.warmUp()
            complain(
                "Sending \(plan.attack?.kind.rawValue ?? plan.scenario.rawValue) to \(url.origin) for \(plan.duration)."
            )
            var progress = Progress()
            let ticker = PeriodicTask(on: loop) {
                progress.show(
                    "\(run.report.completed) done, \(run.report.unexpected.values.reduce(0, +)) unexpected, p99 \(run.report.latency(at: 0.99)) ms"
                )
                return .milliseconds(250)
            }
            try await run.run(for: plan.duration)
            ticker.stop()
            progress.clear()
            return run.report
        }
        say(arguments.has("json") ? report.json.serialized : told(report, of: plan.attack))
        if !report.unexpected.isEmpty || report.completed == 0 { throw Failed() }
    }

    private static func plan(from arguments: Arguments, url: HTTPURL) throws -> LoadRun.Plan {
        var plan = LoadRun.Plan()
        if let kind = arguments["scenario"].flatMap(Attack.Kind.init(rawValue:)) {
            guard let directory = arguments["simulation"] else { throw UsageError("an attack needs --simulation") }
            plan.attack = try Attack(kind, in: Simulation(from: directory))
            (plan.rate, plan.installs, plan.connections) = (50, 4, 4)
        } else {
            plan.scenario =
                try arguments.parsed("scenario", "one of " + scenarioNames, LoadScenario.init(rawValue:))
                ?? plan.scenario
        }
        plan.rate = try arguments.number("rate", in: 0...1_000_000) ?? plan.rate
        func span(_ name: String) throws -> TimeSpan? {
            try arguments.parsed(name, "a time up to 24h, such as 30s") {
                TimeSpan($0).flatMap { $0 <= .hours(24) ? $0 : nil }
            }
        }
        plan.duration = try span("duration") ?? plan.duration
        plan.warmUp = try span("warm-up")
        plan.installs = try arguments.number("installs", in: 1...1_000_000) ?? plan.installs
        plan.connections = try arguments.number("connections", in: 1...20000) ?? plan.connections
        plan.origin = try arguments.url("public-url")?.description ?? url.origin
        let body = Bytes.random(try arguments.number("body-size", in: 0...16 << 20) ?? 0)
        plan.request = Request(
            arguments["method"] ?? (body.isEmpty && plan.attack == nil ? "GET" : "POST"),
            arguments["path"] ?? plan.attack?.kind.defaultPath ?? plan.scenario.defaultPath,
            body: body)
        guard plan.request.head.target.isOriginForm else { throw UsageError("--path must start with /") }
        return plan
    }

    private static func devices(from arguments: Arguments) throws -> @Sendable (Int) throws -> any SimulatedDevice {
        guard let simulation = try arguments["simulation"].map(Simulation.init(from:)) else {
            guard
                let credential = try Arguments.debugCredential()
                    ?? (arguments["scenario"] == "none" ? "" : nil)
            else {
                throw UsageError("give --simulation, or set ATTESTGATE_DEBUG_CREDENTIAL")
            }
            return { _ in try DebugDevice(credential: credential) }
        }
        let usual = arguments["scenario"] == LoadScenario.signedRequests.rawValue ? [true] : [true, false]
        let isApple =
            try arguments.parsed("platform", "apple, android or both") {
                ["apple": [true], "android": [false], "both": [true, false]][$0]
            } ?? usual
        return { number in
            if isApple[number % isApple.count] { return try SimulatedIPhone(simulation) }
            // Classic tokens, so that the decode budget is not what is measured.
            let android = try SimulatedAndroid(simulation)
            android.tokens = .classic
            return android
        }
    }

    private static func told(_ report: LoadReport, of attack: Attack?) -> String {
        let verdict = report.attack.map { tally in
            "The gateway stopped \(tally.stopped) of \(report.completed) attempts (\(100 * tally.stopped / max(1, report.completed))%), "
                + "and \(tally.reachedAPI) reached the API."
                + (tally.stopped == 0 ? "\nTo stop them it needs \(attack?.kind.needs ?? "")." : "")
        }
        let outcomes = report.outcomes.sorted { $0.value > $1.value }.map { outcome, count in
            [
                outcome, String(count),
                report.unexpected[outcome].map { "\($0)  UNEXPECTED" } ?? (attack == nil ? "as expected" : ""),
            ]
        }
        return [
            "\(report.completed) operations, \(report.throughput) a second",
            table([
                ["latency"] + report.percentiles.map(\.name),
                ["ms"] + report.percentiles.map { String($0.milliseconds) },
            ]),
            table([["outcome", "count"]] + outcomes), report.generatorLimit.map { "Note: \($0)." }, verdict,
        ].compactMap { $0 }.joined(separator: "\n\n")
    }
}
