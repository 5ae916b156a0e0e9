import Store
import TestSupport
import Testing

struct OutageTests {
    private let routes = """
        - {path: /public, proof: none}
        - {path: /observed, mode: observe}
        - {path: /lenient, on_outage: forward}
        - {path: /token, proof: token}
        - {path: /**}
        """

    @Test func anOutageIsNeverAVerdictAndExcusesOnlyWhatItPrevents() async throws {
        try await withGateway {
            $0.store = .redis
            $0.storeWait = "0s"
            $0.routes = routes
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            let rooted = try await fixture.android { $0.root() }.enroll()
            let renewal = try await app.renewal(withEvidence: false)
            fixture.redis?.freeze(true)
            let refusal = try await app.call(get("/a"))
            #expect(refusal.outcome == "store_unavailable" && refusal.headers["retry-after"] != nil)
            try await eventually("token routes to close") {
                try await app.call(get("/token"), .token).outcome == "store_unavailable"
            }
            #expect(
                try await [
                    fixture.outcome(renewal), fixture.outcome(get("/public")), fixture.admin("GET", "/readyz").outcome,
                ] == [
                    "store_unavailable", "200", "200",
                ])
            for path in ["/observed", "/lenient"] {
                #expect(try await app.call(get(path)).seen("x-attest-reason") == "store_unavailable")
            }
            #expect(
                try await [
                    rooted.call(get("/lenient")).outcome, app.call(get("/lenient"), .dpop).outcome,
                    fixture.outcome(get("/lenient")),
                ] == ["tier_insufficient", "proof_missing", "credentials_missing"])
            #expect(
                try await fixture.outcome(app.sign(get("/lenient"), claims: .of(["rh": "AA"]))) == "request_mismatch")
            fixture.redis?.freeze(false)
            try await eventually("recovery") { try await app.call(get("/a")).outcome == "200" }
        }
    }

    @Test func afterARestartTheFleetRenewsSpreadOutAndWithoutAVendor() async throws {
        try await withGateway {
            $0.store = .redis
            $0.routes = routes
            $0.limits = "renewals: 20/m"
        } test: { fixture in
            var apps: [SimulatedApp] = []
            for _ in 0..<21 { apps.append(try await fixture.android().enroll()) }
            try await fixture.redis?.cli("save")
            let replay = try await apps[0].sign(get("/a"))
            let renewal = try await apps[0].renewal(withEvidence: false)
            #expect(try await fixture.outcome(replay) == "200")
            try await fixture.redis?.kill()
            try await fixture.redis?.start()
            try await eventually("the new epoch") { try await fixture.series(.epochChanges).first?["value"].int == 1 }
            try await eventually("the store") { try await fixture.outcome(replay) == "token_expired" }
            try await eventually("token routes") {
                try await apps[0].call(get("/token"), .token).outcome == "token_expired"
            }
            #expect(
                try await fixture.outcome(renewal) == "challenge_invalid"
                    && fixture.arrivals.items.count { $0.head.target.text == "/a" } == 1)
            for app in apps.dropLast() { try await app.renew() }
            let paced = await #expect(throws: SimulatedApp.Refused.self) { try await apps[20].renew() }
            #expect(
                paced?.description == "rate_limited" && Set(apps.map { $0.claims["exp"].int }).count > 10
                    && fixture.mock.with { $0.calls[.decode] } == 21)
        }
    }

    @Test func requestsWaitThroughAStallAndARestart() async throws {
        try await withGateway {
            ($0.store, $0.storeWait, $0.routes) = (.redis, "10s", routes)
        } test: { fixture in
            let redis = try #require(fixture.redis)
            let app = try await fixture.iPhone().enroll()
            let (early, late) = try await (app.sign(get("/a")), app.sign(get("/a")))
            let token = get("/token", ("X-Attest-Token", app.token))
            redis.freeze(true)
            async let first = fixture.outcomes(atOnce: [early])
            // By now the revocations are stale too.
            try await Task.sleep(for: .milliseconds(2200))
            async let second = fixture.outcomes(atOnce: [late, token])
            try await Task.sleep(for: .milliseconds(100))
            redis.freeze(false)
            #expect(try await [first, second] == [["200": 1], ["200": 2]])
            #expect(try await fixture.outcome(early) == "proof_replayed")

            try await redis.cli("save")
            try await redis.kill()
            async let replay = fixture.outcome(early)
            try await redis.start()
            #expect(try await replay == "token_expired")
        }
    }

    @Test func aWaitCarriesNoProofPastItsMemory() async throws {
        try await withPipeline {
            ($0.store, $0.storeWait) = (.redis, "10s")
        } test: { fixture in
            let request = try await fixture.iPhone().enroll().sign(get("/a"))
            #expect(try await fixture.outcome(request) == "200")
            try await fixture.redis?.cli("eval", "redis.call('DEL', unpack(redis.call('KEYS', '*:p:*')))", "0")
            fixture.redis?.freeze(true)
            async let replay = fixture.outcome(request)
            try await Task.sleep(for: .milliseconds(300))
            fixture.clock.advance(.minutes(11))
            fixture.redis?.freeze(false)
            #expect(try await replay == "token_expired")
        }
    }

    @Test(arguments: StoreKind.allCases) func anEndedEpochAsksForNoWaitWhileRenewalsHaveRoom(store: StoreKind)
        async throws
    {
        try await withPipeline {
            ($0.store, $0.limits) = (store, "renewals: 1/h")
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            fixture.clock.advance(.seconds(-10))
            let refusal = try await app.call(get("/a"))
            #expect(refusal.outcome == "token_expired" && refusal.headers["retry-after"] == nil)
            // No poll has seen the new epoch yet.
            try await app.renew()
            let paced = await #expect(throws: SimulatedApp.Refused.self) { try await app.renew() }
            #expect(paced?.description == "rate_limited")
        }
    }

    @Test func retryAfterFollowsTheFaultsAge() async throws {
        for (age, expected) in [(0, 0...0), (8, 2...4), (600, 5...10)] {
            let failure = await #expect(throws: Failure.self) {
                try await fromStore { throw StoreUnavailable("down", age: .seconds(age)) }
            }
            #expect(expected.contains(try #require(failure?.retryAfter).seconds))
        }
    }

    @Test func aReplicaThatStartsWithoutItsStoreTakesNoTokenOnTrust() async throws {
        try await withPipeline {
            ($0.store, $0.routes) = (
                .redis, "- {path: /public, proof: none}\n- {path: /token, proof: token, tier: debug}"
            )
        } test: { fixture in
            let (app, revoked) = try await (fixture.iPhone().enroll(), fixture.debug().enroll())
            #expect(try await fixture.admin("POST", "/api/installs/\(revoked.installID)/revoke").status == 200)
            fixture.redis?.freeze(true)
            let late = try await fixture.addGateway()
            func outcomes() async throws -> [String] {
                try await [
                    fixture.outcome(get("/public"), via: late),
                    fixture.outcome(get("/token", ("X-Attest-Token", app.token)), via: late),
                    fixture.outcome(get("/token", ("X-Attest-Token", revoked.token)), via: late),
                ]
            }
            #expect(try await outcomes() == ["200", "store_unavailable", "store_unavailable"])
            fixture.redis?.freeze(false)
            try await eventually("the store") {
                try await fixture.admin("GET", "/api/installs/" + revoked.installID, replica: 1).status == 200
            }
            #expect(try await outcomes() == ["200", "store_unavailable", "store_unavailable"])
            try await fixture.runtimes[1].catchUp()
            #expect(try await outcomes() == ["200", "200", "install_revoked"])
        }
    }

    @Test func theBinaryStartsWithoutRedisButNotWithAWrongOne() async throws {
        try await withGateway(binary: true) {
            ($0.store, $0.routes) = (.redis, routes)
        } test: { fixture in
            let redis = try #require(fixture.redis)
            for (wrong, right, word) in [
                (("appendonly", "no"), "yes", "may_lose_data"), (("requirepass", "secret"), "", "password"),
            ] {
                try await redis.cli("config", "set", wrong.0, wrong.1)
                let run = try await attestgate("serve", "--policy", fixture.writePolicy())
                #expect(run.status != 0 && run.errors.contains(word), "\(run.errors)")
                try await redis.cli("-a", "secret", "config", "set", wrong.0, right)
            }
            try await redis.cli("set", "attestgate:format", "2")
            #expect(try await attestgate("serve", "--policy", fixture.writePolicy()).errors.contains("has format 2"))
            try await redis.cli("set", "attestgate:format", "1")
            try await redis.cli("save")
            try await redis.kill()

            let process = try await fixture.launch().process
            let refusal = await #expect(throws: SimulatedApp.Refused.self) { try await fixture.debug().enroll() }
            #expect(try await fixture.outcome(get("/public")) == "200" && refusal?.description == "store_unavailable")
            try await redis.start()
            try await eventually("the store") { (try? await fixture.debug().enroll()) != nil }
            try await eventually("the log") { process.output.contains("store_recovered") }
        }
    }

    /// The new primary lacks the end of the log, and numbers a new entry below the place that had been reached.
    @Test(arguments: [3, 2500]) func aNewEpochReadsOnlyTheEndOfALongLog(lost: Int) async throws {
        let redis = try await RedisServer()
        let loop = Loops.gateway[0]
        let add = "redis.call('XADD', KEYS[1], id, 'install', name, 'at', \(Timestamp.now.milliseconds), 'deleted', 0)"
        let fill = "for n = 1, 20000 do local id, name = n .. '-0', n; \(add) end"
        try await redis.cli("eval", fill, "1", "attestgate:revocations")
        let kept = 20000 - lost
        let copy = """
            local rows = redis.call('XRANGE', KEYS[1], '-', '\(kept)-0')
            redis.call('DEL', KEYS[1], 'attestgate:witness:{0}')
            for _, row in ipairs(rows) do redis.call('XADD', KEYS[1], row[1], unpack(row[2])) end
            local id, name = '\(kept)-1', 'late'; \(add)
            """
        try await loop.run {
            let store = RedisStore(RedisTarget(seeds: [redis.endpoint]), on: loop) { .now }
            let cache = RevocationCache(log: try Log(clock: { .now }) { _ in }, counters: Counters(), clocks: .system)
            func doubts() -> [DoubtedChange] {
                var all: [DoubtedChange] = []
                while cache.hasDoubts { all += cache.takeDoubted(limit: 250) }
                return all
            }
            try await cache.refresh(using: store)
            _ = doubts()
            try await redis.cli("eval", copy, "1", "attestgate:revocations")
            try await redis.cli("config", "resetstat")
            try await cache.poll(store)
            let reads = try await redis.cli("info", "commandstats").firstMatch(of: /cmdstat_xrange:calls=(\d+)/)?.1
            // The whole log takes 18 or more.
            #expect(reads == (lost == 3 ? "2" : "5"))
            let doubted = doubts()
            let missing = doubted.filter { !$0.isLogged }.compactMap { Int($0.entry.subject) }
            #expect(doubted.count == 20000 && missing.sorted() == Array(kept + 1...20000))

            try await redis.cli("del", "attestgate:witness:{0}")
            try await cache.poll(store)
            let again = doubts()
            #expect(again.contains { $0.entry.subject == "late" && $0.isLogged })
            #expect(again.count { !$0.isLogged } == lost)
            await store.close()
        }
        try await redis.kill()
    }
}
