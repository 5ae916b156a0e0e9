import Foundation
import TestSupport
import Testing

/// The real binary, as operators run it.
struct BinaryTests {
    private let origin = "https://api.test"

    private func apps(on client: HTTPClient) async throws -> [SimulatedApp] {
        let apps = [try SimulatedIPhone(simulation), try SimulatedAndroid(simulation) as any SimulatedDevice].map {
            SimulatedApp($0, client, origin: origin)
        }
        for app in apps { try await app.enroll() }
        return apps
    }

    @Test(arguments: StoreKind.allCases) func bothPlatformsWorkAtEveryLevelAndSurviveAKill(store: StoreKind)
        async throws
    {
        try await withGateway(binary: true) {
            $0.store = store
            $0.top = "public_url: \(origin)"
            $0.session = store == .redis ? "keys: [session.pem]" : "ttl: 10m"
        } test: { fixture in
            let (process, client) = try await fixture.launch()
            let apps = try await apps(on: client)
            let body = Bytes(0...255) + Bytes.random(100_000)
            var accepted: [Request] = []
            for app in apps {
                accepted.append(try await app.renewal(withEvidence: true))
                try await app.obtainToken(by: accepted.last!)
                for level in SimulatedApp.Level.allCases {
                    let request = try await app.sign(
                        Request("POST", level == .none ? "/public/a" : "/\(level)/a", body: body), level)
                    #expect(try await fixture.outcome(request) == "200" && fixture.arrivals.items.last?.body == body)
                    if ![.none, .token].contains(level) { accepted.append(request) }
                }
            }
            try await process.end(by: SIGKILL)

            let restarted = try await fixture.launch().client
            for request in accepted {
                #expect(
                    ["proof_replayed", "token_expired"].contains(try await fixture.outcome(request, via: restarted)))
            }
            for app in apps { app.client = restarted }
            apps[0].iPhone.counter -= 1
            #expect(
                try await fixture.outcome(apps[0].renewal(withEvidence: true), via: restarted) == "counter_stale"
                    && fixture.arrivals.items.count == 10)
            for app in apps {
                try await app.renew()
                #expect(try await app.call(get("/a")).status == 200)
            }
        }
    }

    @Test func sixteenCopiesOnTwoReplicasWinOnce() async throws {
        try await withGateway(binary: true) {
            $0.store = .redis
            $0.top = "public_url: \(origin)"
        } test: { fixture in
            let replicas = [try await fixture.launch().client, try await fixture.launch().client]
            let app = try await apps(on: replicas[0])[1]
            func race(_ requests: [Request]) async throws -> [String: Int] {
                let outcomes = try await Loops.peers.run {
                    try await Loops.peers.map(Array(requests.enumerated())) {
                        try await replicas[$0.offset % 2].send($0.element).outcome
                    }
                }
                return Dictionary(outcomes.map { ($0, 1) }, uniquingKeysWith: +)
            }
            for _ in 0..<20 {
                #expect(
                    try await race(Array(repeating: app.sign(get("/a")), count: 16)) == [
                        "200": 1, "proof_replayed": 15,
                    ])
                let challenge = try await app.challenge("session")
                var renewals = [Request]()
                for _ in 0..<16 { renewals.append(try await app.renewal(withEvidence: false, challenge: challenge)) }
                #expect(try await race(renewals) == ["200": 1, "challenge_invalid": 15])
            }
            #expect(fixture.arrivals.items.count == 20)
        }
    }

    /// Sends without pause on eight connections until `work` is done. Gives the outcomes.
    private func underLoad(_ send: @escaping @Sendable () async throws -> String, during work: () async throws -> Void)
        async throws -> [String]
    {
        let outcomes = Collected<String>()
        let stop = Collected<Bool>()
        let lanes = (0..<8).map { _ in
            Task {
                for _ in 0..<100_000 where stop.items.isEmpty {
                    do { outcomes.add(try await send()) } catch { return outcomes.add("\(error)") }
                }
            }
        }
        try await run {
            try await eventually("load") { outcomes.items.count > 50 }
            try await work()
        } finally: {
            stop.add(true)
            for lane in lanes { await lane.value }
        }
        return outcomes.items
    }

    @Test func aHundredReloadsLoseNoRequestAndABadFileKeepsTheOldPolicy() async throws {
        try await withGateway(binary: true) {
            $0.top = "public_url: \(origin)\nlog: {access: refusals}"
        } test: { fixture in
            let (process, client) = try await fixture.launch()
            let request = try await apps(on: client)[0].sign(get("/token/a"), .token)
            let outcomes = try await underLoad {
                try await client.send(request).outcome
            } during: {
                for count in 1...100 {
                    fixture.setup.routes = "- {path: /r\(count)}\n" + GatewayFixture.Setup.routes
                    _ = try fixture.writePolicy()
                    process.signal(SIGHUP)
                    try await eventually("a reload") {
                        process.output.pieces("\n").count { $0.contains("\"reloaded\"") } == count
                    }
                }
                try fixture.scratch.write("policy.yaml", "routes: [")
                process.signal(SIGHUP)
                try await eventually("the complaint") { process.output.contains("reload_failed") }
            }
            #expect(Set(outcomes) == ["200"])
            let admin = try JSON(parsing: process.output.pieces("\n").first { $0.contains("\"listening\"") }!)["admin"]
                .string!
            #expect(
                try await fixture.connect(to: HostPort(admin)!).send(get("/metrics")).body.text.contains(
                    "attestgate_last_reload_failed 1"))
            fixture.setup.top += "\nworkers: 7"
            _ = try fixture.writePolicy()
            process.signal(SIGHUP)
            try await eventually("the setting to be named") {
                process.output.contains("`workers` changes only with a restart")
            }
        }
    }

    @Test func killingOneOfTwoUpstreamsFailsNoIdempotentRequest() async throws {
        try await withGateway(binary: true) {
            $0.top = "log: {access: none}"
        } test: { fixture in
            let port = try freePort()
            let doomed = try Child([Child.attestgate, "simulate", "api", "--listen", "127.0.0.1:\(port)"])
            try await eventually("the second API") { doomed.output.contains("is at") }
            fixture.setup.upstream = "['http://127.0.0.1:\(port)', 'http://\(fixture.api)']"
            let client = try await fixture.launch().client
            let outcomes = try await underLoad {
                try await client.send(Request("PUT", "/public/a", body: .random(2000))).outcome
            } during: {
                try await doomed.end(by: SIGKILL)
                let before = fixture.arrivals.items.count
                try await eventually("more load") { fixture.arrivals.items.count > before + 500 }
            }
            #expect(Set(outcomes) == ["200"] && fixture.arrivals.items.count < outcomes.count)
        }
    }

    @Test(arguments: [false, true]) func drainingFinishesWorkAndExitsWithZero(http2: Bool) async throws {
        try await withGateway(binary: true) {
            $0.top = "drain: {delay: 300ms}\nlog: {access: none}"
        } test: { fixture in
            let slow = try await fixture.serve { exchange in
                await Loops.peers.sleep(.milliseconds(exchange.request.target.text == "/public/slow" ? 900 : 2))
                await exchange.send(Response(status: 200))
            }
            fixture.setup.upstream = "'http://\(slow.endpoint)'"
            let (process, plain) = try await fixture.launch()
            let client = try await fixture.connect(to: plain.url.endpoint, http2: http2)
            let admin = try await fixture.connect(
                to: HostPort(
                    JSON(parsing: process.output.pieces("\n").first { $0.contains("\"listening\"") }!)["admin"].string!)!
            )
            let outcomes = try await underLoad {
                try await client.send(get("/public/a")).outcome
            } during: {
                async let lingering = client.send(get("/public/slow")).outcome
                process.signal(SIGTERM)
                try await eventually("readiness to fail") { try await admin.send(get("/readyz")).status == 503 }
                #expect(try await lingering == "200")
                #expect(try await process.end() == 0)
            }
            // Once the port has closed a load balancer goes elsewhere; nothing that was accepted may fail.
            #expect(outcomes.filter { $0 != "200" && !$0.contains("cannot connect") } == [])
        }
    }

    @Test func startUpFailuresNameTheirCauseAndFix() async throws {
        try await withGateway(binary: true) { fixture in
            let cases = [
                ("listen: 127.0.0.1:0", "listen: \(fixture.api)", "stop what uses that port"),
                ("session.pem", "nope.pem", "policy.yaml:4:18: cannot read"),
                ("sqlite:store.db", "sqlite:no/store.db", "name a directory"),
                ("sqlite:store.db", "sqlite:session.pem", "restore it from a backup"),
                ("google.json", "session.pem", "not a service account key"),
                ("limits:", "limit:", "did you mean `limits`?"),
            ]
            for (old, new, expected) in cases {
                fixture.setup.edit = { $0.replacing(old, with: new) }
                let result = try await attestgate("serve", "--policy", fixture.writePolicy())
                #expect(
                    result.status == 1 && result.errors.contains(expected) && result.errors.pieces("\n").count == 2,
                    "\(result.errors)")
            }
        }
    }
}
