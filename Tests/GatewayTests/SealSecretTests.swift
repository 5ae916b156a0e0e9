import TestSupport
import Testing

/// How replicas come to agree on seal keys, and who else can.
struct SealSecretTests {
    private let sealing = "keys: [session.pem], sealed_methods: [GET]"
    private let secret = String(repeating: "s", count: 32)

    private func withRedis(session: String, test: (GatewayFixture) async throws -> Void) async throws {
        try await withPipeline {
            $0.store = .redis
            $0.session = session
            $0.top = "public_url: http://127.0.0.1:8080"
        } test: { fixture async throws in
            try await test(fixture)
        }
    }

    private func storedNames(_ fixture: GatewayFixture) async throws -> [String] {
        try await fixture.redis!.cli("keys", "*seal:*").split(separator: "\n").map(String.init)
    }

    @Test func nothingIsStoredWhileSealingIsOff() async throws {
        try await withRedis(session: "keys: [session.pem]") { fixture async throws in
            #expect(try await fixture.sealingPhone().seal == nil)
            try await fixture.catchUp()
            #expect(try await storedNames(fixture) == [])
        }
    }

    @Test func aLaterReplicaChecksASealAcrossAKeyRotationAndAnHour() async throws {
        try await withRedis(session: sealing + ", ttl: 2h") { fixture async throws in
            let app = try await fixture.sealingPhone()
            _ = try fixture.scratch.write("next.pem", PrivateKey(generating: .p256).pem)
            try await fixture.reload { $0.session = "keys: [next.pem, session.pem], sealed_methods: [GET], ttl: 2h" }
            fixture.clock.advance(.minutes(61))
            let later = try await fixture.sealingPhone()
            let second = try await fixture.addGateway()
            #expect(app.claims["seal"] != later.claims["seal"])
            for each in [app, later] {
                let request = try each.sealed(get("/a"))
                #expect(try await fixture.outcome(request, via: second) == "200")
                #expect(try await fixture.outcome(request) == "proof_replayed")
            }
        }
    }

    @Test func aReplicaReadsNoSecretForARequest() async throws {
        try await withRedis(session: sealing) { fixture async throws in
            let second = try await fixture.addGateway()
            try await fixture.runtimes[1].catchUp()
            // A token of the next five minutes, whichever hour they fall in.
            fixture.clock.advance(.minutes(4))
            let app = try await fixture.sealingPhone()
            let names = try await storedNames(fixture)
            for name in names { _ = try await fixture.redis?.cli("del", name) }
            #expect(try await fixture.outcome(app.sealed(get("/a")), via: second) == "200")
            #expect(!names.isEmpty)
            #expect(try await storedNames(fixture) == [])
        }
    }

    @Test func aSealOfAnEarlierEpochIsToldToRenew() async throws {
        try await withRedis(session: sealing) { fixture async throws in
            let app = try await fixture.sealingPhone()
            _ = try await fixture.redis?.cli("flushall")
            let second = try await fixture.addGateway()
            #expect(try await fixture.outcome(app.sealed(get("/a")), via: second) == "token_expired")
            #expect(try await fixture.outcome(app.sealed(get("/a"))) == "token_expired")
            try await fixture.catchUp()
            #expect(try await fixture.outcome(fixture.sealingPhone().sealed(get("/a")), via: second) == "200")
        }
    }

    @Test func aReplicaThatHasNotNoticedALossMakesNoSecondSecret() async throws {
        try await withRedis(session: sealing) { fixture async throws in
            let app = try await fixture.sealingPhone()
            let second = try await fixture.addGateway()
            app.client = second
            // It now knows the epoch, but not the secret.
            #expect(try await app.call(get("/a")).status == 200)
            _ = try await fixture.redis?.cli("flushall")
            for _ in 0..<2 { #expect(try await fixture.outcome(app.sealed(get("/a")), via: second) == "token_expired") }
        }
    }

    @Test func aSecretThatCannotBeReadCostsNoToken() async throws {
        try await withRedis(session: sealing) { fixture async throws in
            try await fixture.catchUp()
            for name in try await storedNames(fixture) { _ = try await fixture.redis?.cli("set", name, "damaged") }
            let app = try fixture.iPhone()
            app.client = try await fixture.addGateway()
            app.asksForSeal = true
            #expect(try await app.enroll().seal == nil)
            #expect(try await app.call(get("/a")).status == 200)
        }
    }

    /// The second replica stands for whoever has the store and the token, but not the policy's secret.
    @Test func theStoreAndTheTokenAreNotEnoughWithASealSecret() async throws {
        try await withRedis(session: sealing + ", seal_secret: \(secret)") { fixture async throws in
            let app = try await fixture.sealingPhone()
            fixture.setup.session = sealing
            let without = try await fixture.addGateway()
            let refusal = try await without.send(app.sealed(get("/a")))
            #expect(try await fixture.logLine(of: refusal)["reason"].string == "seal_secret")
            #expect(try await fixture.outcome(app.sealed(get("/a"))) == "200")
        }
    }

    @Test func aChangedSealSecretEndsEverySealAtOnce() async throws {
        try await withPipeline {
            $0.session = sealing
        } test: { fixture async throws in
            let app = try await fixture.sealingPhone()
            #expect(try await fixture.outcome(app.sealed(get("/a"))) == "200")
            try await fixture.reload { $0.session += ", seal_secret: \(secret)" }
            #expect(try await fixture.why(app.sealed(get("/a"))) == "proof_invalid seal_secret")
            #expect(try await app.call(get("/a")).status == 200)
            try await app.renew()
            #expect(try await fixture.outcome(app.sealed(get("/a"))) == "200")
        }
    }
}
