import AttestGateClient
import TestSupport
import Testing

/// An app written against the first release, with that release's names and defaults, against the real binary.
struct ScenarioTests {
    static let names = try! File.read(projectRoot + "/clients/released/scenarios.txt").text.pieces("\n").filter {
        !$0.isEmpty && !$0.hasPrefix("#")
    }.map { $0.pieces(" ")[0] }

    @Test(arguments: names) func passes(name: String) async throws {
        try await withGateway(binary: true) { fixture in
            let port = try freePort()
            fixture.setup.routes =
                "- {path: /step, tier: strong, step_up: true}\n- {path: /up, grants: {max_uses: 2}}\n- {path: /open, mode: observe}\n"
                + GatewayFixture.Setup.routes
            fixture.setup.apple = ["signed_requests: true"]
            fixture.setup.edit = { $0.replacing("listen: 127.0.0.1:0", with: "listen: 127.0.0.1:\(port)") }
            if name == "paced-enrolment" { fixture.setup.limits = "enrollments: 1/s" }
            if name == "expiry" { fixture.setup.session += ", ttl: 3s" }
            try await Scenario(fixture: fixture, process: fixture.launch().process).run(name)
        }
    }
}

private struct Scenario {
    let fixture: GatewayFixture
    let process: Child
    let device = SimulatedPlatform()

    func launch(_ change: (inout AttestGateClient.Configuration) -> Void = { _ in }) -> AttestGate {
        var configuration = AttestGateClient.Configuration(gateway: URL(string: fixture.client.url.origin)!)
        change(&configuration)
        return AttestGate(configuration, platform: device.platform)
    }

    func request(_ path: String, method: String = "GET", headers: [String: String] = [:]) -> URLRequest {
        var request = URLRequest(url: URL(string: fixture.client.url.origin + path)!)
        request.httpMethod = method
        request.httpBody = ["POST", "PUT"].contains(method) ? Data([0xff, 0]) : nil
        for (name, value) in headers { request.setValue(value, forHTTPHeaderField: name) }
        return request
    }

    /// A header as the API saw it, or the error.
    func call(
        _ gate: AttestGate, _ path: String = "/a%20b?c=d", method: String = "GET", headers: [String: String] = [:],
        seeing name: String = "x-attest-proof"
    ) async -> String {
        do {
            let data = try await gate.data(
                for: request(path, method: method, headers: headers.merging(["Authorization": "Bearer user"]) { $1 })
            ).0
            return try JSON(parsing: Bytes(data))["headers"][name].string ?? "absent"
        } catch AttestGateError.refused(let refusal) { return "refused " + refusal.code } catch AttestGateError
            .stepUpRequired
        { return "step up" } catch { return "\(error)" }
    }

    func many(_ count: Int, _ gates: [AttestGate], _ path: String = "/a", method: String = "GET") async -> Set<String> {
        await withTaskGroup { group in
            for number in 0..<count { group.addTask { await call(gates[number % gates.count], path, method: method) } }
            return await group.reduce(into: []) { $0.insert($1) }
        }
    }

    var keys: Int { device.count("generateKey") }
    var renewals: Int { device.count("/attest/v1/session") }
    var assertions: Int { device.count("generateAssertion") }

    func run(_ name: String) async throws {
        let all: [String: (AttestGate) async throws -> Void] = [
            "first-launch": firstLaunch, "relaunch": relaunch, "expiry": expiry, "epoch-change": epochChange,
            "restore": restore, "lost-reply": lostReply,
            "paced-enrolment": pacedEnrolment, "vendor-outage": vendorOutage, "revocation": revocation,
            "step-up": stepUp, "wrong-clock": wrongClock,
            "redirect": redirect, "unsupported-device": unsupported, "payment": payment, "grant": grant,
            "key-cap": keyCap, "gate": waiting, "users": users,
            "debug-credential": debugCredential, "extension": appExtension, "signed-requests": signedRequests,
        ]
        guard let scenario = all[name] else { throw Malformed("no scenario is named \(name)") }
        try await scenario(launch())
    }

    func firstLaunch(_ gate: AttestGate) async throws {
        let states = await gate.states()
        #expect(await many(100, [gate]) == ["signed"])
        #expect(keys == 1 && device.count("/attest/v1/enroll") == 1 && renewals == 0)
        #expect(
            await states.prefix(3).reduce(into: []) { $0.append($1) } == [.idle, .enrolling, .ready(tier: "strong")])
    }

    func relaunch(_ gate: AttestGate) async throws {
        #expect(await [call(gate), call(launch())] == ["signed", "signed"])
        #expect(keys == 1 && assertions == 0 && device.snapshot.attested.count == 1)
    }

    func expiry(_ gate: AttestGate) async throws {
        let token = try await gate.headers(for: request("/token/a"), reusable: true)["X-Attest-Token"]!
        device.with { $0.elapsed += 2.7 }
        #expect(try await gate.headers(for: request("/token/a"), reusable: true)["X-Attest-Token"] == token)
        try await eventually("an early renewal") {
            try await gate.headers(for: request("/a"))["X-Attest-Token"] != token
        }
        let fresh = try await gate.headers(for: request("/token/a"), reusable: true)["X-Attest-Token"]!
        try await eventually("the token to end") {
            try await fixture.outcome(get("/token/a", ("X-Attest-Token", fresh))) == "token_expired"
        }
        #expect(await many(10, [gate], method: "POST") == ["signed"] && renewals == 2)
    }

    func epochChange(_ gate: AttestGate) async throws {
        try await gate.waitUntilReady()
        try await process.end(by: 9)
        _ = try await fixture.launch()
        #expect(await many(10, [gate], method: "POST") == ["signed"])
        #expect(keys == 1 && assertions == 0 && renewals == 1)
    }

    func restore(_ gate: AttestGate) async throws {
        let first = await call(gate, seeing: "x-attest-install")
        device.with { $0.sessionKeys = [:] }
        #expect(await call(gate, seeing: "x-attest-install") == first && keys == 1)
        device.with { $0.sessionKeys = [:] }
        device.with { $0.attestKeys = [:] }
        #expect(await call(launch()) == "signed" && keys == 2)
        device.with { $0.attestKeys = [:] }
        #expect(await call(launch(), "/attested/a") == "attested" && keys == 3)
    }

    func lostReply(_ gate: AttestGate) async throws {
        device.with { $0.losesReply = "/attest/v1/enroll" }
        #expect(await call(gate) == "signed" && keys == 1 && renewals == 1)
    }

    func pacedEnrolment(_ gate: AttestGate) async throws {
        device.with { $0.sleepsForReal = true }
        let taken = try await fixture.client.send(Request(post: "/attest/v1/challenge", .of(["purpose": "enroll"])))
        #expect(await call(gate) == "signed" && taken.status == 200 && keys == 1)
        #expect(
            device.snapshot.sleeps.count == device.count("/attest/v1/challenge") - 1
                && device.snapshot.sleeps.allSatisfy { $0 > 1 })
    }

    func vendorOutage(_ gate: AttestGate) async throws {
        device.with { $0.attestFailures = Array(repeating: .serverUnavailable, count: 4) }
        #expect(await call(gate) == "signed" && keys == 1)
        #expect(Set(device.snapshot.attested.prefix(3)).count == 1 && device.snapshot.sleeps.count == 4)
    }

    func revocation(_ gate: AttestGate) async throws {
        _ = try await attestgate(
            "installs", "revoke", await call(gate, seeing: "x-attest-install"), "--policy", fixture.writePolicy())
        try await eventually("the revocation") { await call(gate) == "refused install_revoked" }
        #expect(await many(20, [launch()]) == ["refused install_revoked"] && keys == 1 && renewals == 1)
    }

    func stepUp(_ gate: AttestGate) async throws {
        device.with { $0.category = 2 }
        #expect(
            await [
                call(gate, "/step"), call(gate, headers: ["X-Sample-User": "ann", "X-Sample-Step-Up": "60"]),
                call(gate, "/step"),
            ] == ["step up", "signed", "signed"])
    }

    func wrongClock(_ gate: AttestGate) async throws {
        for years in [-3.0, 3] {
            device.with { $0.clockError = years * 365 * 86400 }
            #expect(await call(gate) == "signed" && renewals == 0)
        }
    }

    func redirect(_ gate: AttestGate) async throws {
        let api = fixture.api
        let seen = Collected<String>()
        let hops = try await fixture.serve { exchange in
            seen.add("\(exchange.request.method) \(exchange.request.headers["x-attest-proof"]?.text ?? "")")
            let first = exchange.request.path.text == "/first"
            await exchange.send(
                Response(
                    status: first ? 307 : 303, headers: Headers([("Location", first ? "/second" : "http://\(api)/out")])
                ))
        }
        try await process.end(by: 9)
        fixture.setup.upstream = "'http://\(hops.endpoint)'"
        _ = try await fixture.launch()
        #expect(await call(gate, "/first", method: "POST") == "absent" && seen.items == ["POST signed", "POST signed"])
        let names = fixture.arrivals.items.flatMap(\.head.headers.pairs).map { $0.name.lowercased() }
        #expect(!names.isEmpty && !names.contains { $0.hasPrefix("x-attest") || $0 == "authorization" })

        let back = request("/second").url?.absoluteString ?? ""
        let foreign = try await fixture.serve {
            await $0.send(Response(status: 302, headers: Headers([("Location", back)])))
        }
        let (_, answer) = try await gate.data(for: URLRequest(url: URL(string: "http://\(foreign.endpoint)/")!))
        #expect(answer.value(forHTTPHeaderField: "X-Attest-Error") == "credentials_missing")
    }

    func unsupported(_ gate: AttestGate) async throws {
        device.with { $0.isSupported = false }
        #expect(await call(gate, "/open").contains("unsupported") && device.snapshot.calls.isEmpty)
        let willing = launch { $0.sendsUnavailable = true }
        #expect(
            await [call(willing, "/open", seeing: "x-attest-status"), call(willing)] == [
                "unverified", "refused credentials_missing",
            ])
        try await eventually("the report") { process.output.contains("\"unavailable\":\"unsupported\"") }
    }

    func payment(_ gate: AttestGate) async throws {
        #expect(await many(10, [gate], "/attested/pay", method: "POST") == ["attested"] && assertions == 10)
        device.with { $0.losesReply = "/pay" }
        #expect(await call(gate, "/pay", method: "POST") != "signed" && fixture.arrivals.items.count == 11)
        // An HTTP stack that sends the same bytes twice, as they do when a connection drops.
        let twice: Next = { [device] request in
            _ = try await device.send(request)
            return try await device.send(request)
        }
        let chain: Next = { try await SigningInterceptor(gate).intercept($0, next: twice) }
        for (method, arrivals) in [("POST", 12), ("GET", 16)] {
            await #expect(throws: AttestGateError.self) {
                try await GatingInterceptor(gate).intercept(request("/pay", method: method), next: chain)
            }
            #expect(fixture.arrivals.items.count == arrivals)
        }
    }

    func grant(_ gate: AttestGate) async throws {
        let headers = try await gate.grant(for: request("/up?a=1", method: "PUT"), lifetime: 3600, uses: 2).map {
            (name: $0, value: $1)
        }
        #expect(try await fixture.outcome(Request("PUT", "/up?a=1", headers: headers, body: [1])) == "request_mismatch")
        #expect(try await fixture.outcome(Request("PUT", "/up?a=1", headers: headers, body: [0xff, 0])) == "200")
        #expect(try await gate.headers(for: URLRequest(url: URL(string: "https://elsewhere.test")!)) == [:])
    }

    func keyCap(_ gate: AttestGate) async throws {
        device.with { $0.attestFailures = Array(repeating: .unknownSystemFailure, count: 99) }
        #expect(await many(20, [gate]).count == 1 && keys == 1)
        for _ in 0..<10 { _ = await call(launch()) }
        #expect(await call(launch()).contains("key_limit") && keys == 5)
        device.with { $0.attestFailures = [] }
        device.with { $0.clockError = 86401 }
        #expect(await call(launch()) == "signed")
    }

    func waiting(_: AttestGate) async throws {
        device.with { $0.isNetworkStalled = true }
        let hasty = launch { $0.timeout = 0.05 }
        let patient = launch { $0.user = "other" }
        let cancelled = Task { await call(patient) }
        let staying = Task { await call(patient) }
        #expect(await call(hasty) == "timedOut")
        cancelled.cancel()
        #expect(await cancelled.value == "CancellationError()" && fixture.arrivals.items.isEmpty)
        device.with { $0.isNetworkStalled = false }
        #expect(await staying.value == "signed")

        // A slow attested request keeps its turn, and those behind it still time out.
        let brisk = launch {
            $0.timeout = 2
            $0.user = "other"
        }
        let (held, release) = AsyncStream.makeStream(of: Void.self)
        let payment = request("/pay", method: "POST")
        let sent = Collected<String>()
        let slow = Task {
            try await brisk.send(payment, attested: true) { _ in
                sent.add("slow")
                for await _ in held {}
                throw URLError(.cancelled)
            }
        }
        try await eventually("the slow request") { !sent.items.isEmpty }
        await #expect(throws: AttestGateError.timedOut) { try await brisk.data(for: payment, attested: true) }
        release.finish()
        _ = await slow.result
    }

    func users(_ gate: AttestGate) async throws {
        var ids: [String] = []
        for user in ["ann", "bo", "ann"] {
            await gate.setUser(user)
            ids.append(await call(gate, seeing: "x-attest-install"))
        }
        try await gate.reset()
        #expect(
            await ![ids[0], ids[1]].contains(call(gate, seeing: "x-attest-install")) && ids[0] == ids[2] && keys == 3)
    }

    func debugCredential(_: AttestGate) async throws {
        device.with { $0.isSupported = false }
        let gate = launch { $0.debugCredential = simulation.debugCredential }
        #expect(await call(gate, "/debug/a", seeing: "x-attest-tier") == "debug" && keys == 0)
    }

    func appExtension(_ gate: AttestGate) async throws {
        let early = launch { $0.isExtension = true }
        #expect(await call(early) == "needsApp" && keys == 0)
        let install = await call(gate, seeing: "x-attest-install")
        let stored = device.snapshot.stored
        let pair = [launch(), launch { $0.isExtension = true }]
        #expect(await many(20, pair) == ["signed"])
        #expect(
            await call(pair[1], seeing: "x-attest-install") == install && renewals == 2 && assertions == 0
                && device.snapshot.stored == stored)
    }

    func signedRequests(_: AttestGate) async throws {
        let gate = launch { $0.scheme = .signEveryRequest(includingQuery: true) }
        #expect(await many(30, [gate], "/a?b=c", method: "POST") == ["signed"] && assertions == 30 && keys == 1)
        device.with { $0.clockError = -9999 }
        #expect(await call(gate) == "signed")
    }
}
