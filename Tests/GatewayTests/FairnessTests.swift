import TestSupport
import Testing

/// One client cannot take what all must share, and a busy honest address is not held back.
struct FairnessTests {
    private func challenge(_ purpose: String) -> Request {
        Request(post: "/attest/v1/challenge", .of(["purpose": purpose]))
    }

    @Test(arguments: [
        ("requests: 16", 0, Metric.inFlight, 16), ("held_bodies: 1MiB", 65536, .heldBytes, 1 << 20),
    ])
    func anAddressThatHoldsEverythingGivesWay(limit: String, sent: Int, gauge: Metric, full: Int) async throws {
        try await withGateway {
            $0.limits += ", " + limit
            $0.top = "trusted_proxies: [127.0.0.1]"
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            let head =
                "POST /attest/v1/enroll HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 192.0.2.1\r\nContent-Length: 99999\r\n\r\n"
            var wires: [Wire] = []
            for _ in 0..<16 {
                wires.append(try await Wire(to: fixture.gateway.endpoint))
                try await wires.last?.send(head.bytes + Bytes(repeating: 32, count: sent))
            }
            try await eventually("the limit") { try await fixture.series(gauge).first?["value"].int == full }
            #expect(try await fixture.outcome(challenge("enroll").with("X-Forwarded-For", "192.0.2.1")) == "overloaded")
            #expect(try await fixture.outcome(challenge("enroll").with("X-Forwarded-For", "192.0.2.2")) == "200")
            #expect(try await app.call(Request("POST", "/a", body: .random(200_000))).status == 200)
            try await eventually("the reason") { fixture.log.contains { $0["reason"].string == "evicted" } }
            for wire in wires { await wire.close() }
            try await eventually("all to be given back") { try await fixture.series(gauge).first?["value"].int == 0 }
        }
    }

    @Test(arguments: [
        ("requests: 2", Metric.inFlight, 1), ("max_signed_body: 1KiB, held_bodies: 1KiB", .heldBytes, 512),
    ])
    func anEvictedRequestThatWaitsForItsBodyIsToldToRetry(limit: String, gauge: Metric, each: Int) async throws {
        try await withGateway {
            $0.limits += ", " + limit
            $0.top = "trusted_proxies: [127.0.0.1]"
        } test: { fixture in
            let head =
                "POST /attest/v1/enroll HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 192.0.2.1\r\nContent-Length: 999\r\n\r\n"
            let wires = [try await Wire(to: fixture.gateway.endpoint), try await Wire(to: fixture.gateway.endpoint)]
            for (earlier, wire) in wires.enumerated() {
                try await wire.send(head.bytes + Bytes(repeating: 32, count: 512))
                try await eventually("a place") {
                    try await fixture.series(gauge).first?["value"].int == (earlier + 1) * each
                }
            }
            #expect(try await fixture.outcome(challenge("enroll").with("X-Forwarded-For", "192.0.2.2")) == "200")
            let reply = try await wires[0].read()
            #expect(reply.hasPrefix("HTTP/1.1 503") && reply.contains("X-Attest-Error: overloaded"))
            #expect(reply.contains("Retry-After"))
            for wire in wires { await wire.close() }
        }
    }

    @Test func anEvictedRequestThatWasForwardedIsCutOffAndLoggedAsEvicted() async throws {
        try await withGateway {
            $0.limits += ", requests: 2"
            $0.top = "trusted_proxies: [127.0.0.1]"
        } test: { fixture in
            let head = "POST /public/a HTTP/1.1\r\nHost: a\r\nX-Forwarded-For: 192.0.2.1\r\nContent-Length: 999\r\n\r\n"
            let wires = [try await Wire(to: fixture.gateway.endpoint), try await Wire(to: fixture.gateway.endpoint)]
            for (earlier, wire) in wires.enumerated() {
                try await wire.send(head)
                try await eventually("a place") {
                    try await fixture.series(.inFlight).first?["value"].int == earlier + 1
                }
            }
            #expect(try await fixture.outcome(challenge("enroll").with("X-Forwarded-For", "192.0.2.2")) == "200")
            #expect(try await wires[0].read() == "")
            try await eventually("the reason") {
                fixture.log.contains { $0["code"].string == "overloaded" && $0["reason"].string == "evicted" }
            }
            for wire in wires { await wire.close() }
        }
    }

    @Test func unusedChallengesDoNotKeepPhonesFromEnrolling() async throws {
        try await withPipeline {
            $0.limits = ""
        } test: { fixture in
            var idle: [HTTPClient] = []
            for number in 0..<100 { idle.append(try await fixture.client(at: "192.0.2.\(number)")) }
            var enrolled = 0
            var issued = 0
            for turn in 0..<12 {
                for client in idle where try await client.send(challenge("enroll")).status == 200 { issued += 1 }
                for number in 0..<4 where turn >= 2 {
                    let app = try fixture.debug()
                    app.client = try await fixture.client(at: "198.51.100.\(turn * 4 + number)")
                    if (try? await app.enroll()) != nil { enrolled += 1 }
                }
                fixture.clock.advance(.milliseconds(200))
            }
            #expect(enrolled >= 36 && issued + enrolled <= 80 + 12 * 16)
        }
    }

    @Test func junkTokensLeaveAShareForPhonesWithAChain() async throws {
        try await withPipeline {
            $0.android = ["daily_decodes: 100"]
        } test: { fixture in
            func enrol(at address: String, _ change: (SimulatedAndroid) -> Void = { _ in }) async throws -> String {
                try await fixture.outcome(fixture.android(change).enrolment(), via: fixture.client(at: address))
            }
            // Genuine tokens without a chain are no junk, so they go on past junk's half.
            for number in 0..<10 {
                #expect(try await enrol(at: "203.0.113.\(number)") { $0.sendsChain = false } == "200")
            }
            for number in 0..<90 {
                _ = try await enrol(at: "192.0.2.\(number % 30)") {
                    $0.defect = .badSignature
                    $0.sendsChain = false
                }
            }
            #expect(fixture.mock.with { $0.calls[.decode] } == 45)
            // All from one carrier's address, which junk has used too.
            for _ in 0..<25 { #expect(try await enrol(at: "192.0.2.1") == "200") }
        }
    }

    @Test(arguments: StoreKind.allCases) func aCarriersAddressRenewsEveryPhone(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
        } test: { fixture in
            var apps: [SimulatedApp] = []
            for _ in 0..<30 { apps.append(try await fixture.android().enroll()) }
            try await fixture.reload { $0.limits = "per_address: 5/m" }
            fixture.clock.advance(.seconds(1))
            for app in apps {
                try await app.renew(withEvidence: true)
                #expect(try await app.call(get("/attested/a"), .attested).status == 200)
            }
            for _ in 0..<4 { try await apps[0].renew() }
            #expect(try await fixture.why(apps[0].renewal(withEvidence: false)) == "rate_limited per_install")
            let unknown = try fixture.iPhone()
            var outcomes: [String] = []
            for _ in 0..<7 {
                let request = Request(post: "/attest/v1/session", .of(["install_id": Bytes.random(32).base64]))
                outcomes.append(
                    try await fixture.outcome(unknown.prove(request, .of(["nonce": Bytes.random(32).base64]))))
            }
            #expect(outcomes.prefix(5).allSatisfy { $0 == "install_unknown" } && outcomes.last == "rate_limited")
            try await apps[1].renew()
        }
    }

    @Test func replaysOfACapturedRequestCostItsInstallNothing() async throws {
        try await withPipeline {
            $0.limits = "proofs_per_install: 5/m, per_address: 5/m"
        } test: { fixture async throws in
            let app = try await fixture.iPhone().enroll()
            let thief = try await fixture.client(at: "192.0.2.1")
            for request in [try await app.sign(get("/a")), try await app.renewal(withEvidence: false)] {
                #expect(try await fixture.outcome(request) == "200")
                for _ in 0..<20 { #expect(try await thief.send(request).status != 200) }
            }
            #expect(try await app.call(get("/a")).status == 200)
            #expect(try await fixture.outcome(app.renewal(withEvidence: false)) == "200")
        }
    }

    @Test func oneInstallsProofsAreBoundedAndItAloneIsSlowed() async throws {
        try await withPipeline {
            $0.store = .redis
            $0.limits = "proofs_per_install: 20/m"
        } test: { fixture in
            let greedy = try await fixture.iPhone().enroll()
            let other = try await fixture.iPhone().enroll()
            for _ in 0..<60 { _ = try await greedy.call(get("/a")) }
            #expect(try await fixture.redis?.cli("keys", "attestgate:p:*").pieces("\n").count == 22)
            #expect(try await fixture.why(greedy.sign(get("/a"))) == "rate_limited proofs_per_install")
            #expect(try await other.call(get("/a")).status == 200)
            fixture.clock.advance(.seconds(3))
            #expect(try await greedy.call(get("/a")).status == 200)
        }
    }

    @Test(arguments: StoreKind.allCases) func eightyInstallsSignInAsOneUserAtOnce(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
            $0.routes = "- {path: /**, tier: debug}"
        } test: { fixture in
            var requests: [Request] = []
            let login = get("/login", ("X-Sample-User", "ann"), ("X-Sample-Step-Up", "60"))
            for _ in 0..<80 { requests.append(try await fixture.debug().enroll().sign(login)) }
            let outcomes = try await fixture.outcomes(atOnce: requests)
            #expect(outcomes == ["200": 80])
            let installs = try await fixture.admin("GET", "/api/users/ann").json["installs"].array ?? []
            #expect(installs.count == 80)
            for install in installs {
                #expect(
                    try await fixture.admin("GET", "/api/installs/" + install["id"].string!).json["step_up_until"]
                        != .null)
            }
        }
    }
}
