import TestSupport
import Testing

struct ImpactTests {
    private let observed = "- {path: /feed, mode: observe}\n- {path: /low/**, tier: low}\n- {path: /**}"

    @Test(arguments: StoreKind.allCases) func clientsAreCountedOnceHoweverOftenTheyCall(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
            $0.routes = observed
        } test: { fixture in
            for _ in 0..<5 { _ = try await fixture.iPhone().enroll().call(get("/feed")) }
            let rooted = try await fixture.android { $0.root() }.enroll()
            for _ in 0..<10 { #expect(try await rooted.call(get("/feed")).status == 200) }
            // The last two are one subscriber.
            for address in ["203.0.113.1", "203.0.113.1", "2001:db8::1", "2001:db8::2"] {
                _ = try await fixture.client(at: address).send(get("/feed"))
            }
            let row = try await fixture.impact(on: "/feed")
            #expect(row.numbers("requests", "requests_refused", "clients", "clients_refused") == [19, 14, 8, 3])
            #expect(row.numbers("installs", "installs_refused", "installs_locked_out", "others") == [6, 1, 1, 2])
            let reasons = row["reasons"].array ?? []
            #expect(reasons.map { $0["code"].string } == ["credentials_missing", "tier_insufficient"])
            #expect(
                reasons[1].numbers("requests", "clients") == [10, 1]
                    && reasons[1]["cure"].string?.contains("tier") == true)
            func breakdown(_ name: String) -> [String] {
                (row[name].array ?? []).map {
                    "\($0["name"].string ?? "") \($0["clients_refused"].serialized)/\($0["clients"].serialized)"
                }
            }
            #expect(breakdown("platforms") == ["apple 0/5", "android 1/1"])
            #expect(breakdown("versions") == ["apple 120 0/5", "android 120 1/1"])
            #expect(breakdown("tiers") == ["strong 0/5", "low 1/1"])
        }
    }

    @Test func aCallersSubjectIsAClient() async throws {
        let provider = try MockIdentityProvider()
        try await withPipeline {
            $0.top = "callers: {site: {jwt: {jwks_url: 'http://127.0.0.1:9100/jwks', issuer: login, audience: web}}}"
            $0.routes = "- {path: /**, callers: [site]}"
        } test: { fixture in
            fixture.mock.with { $0.keySet = provider.jwks }
            for user in ["ann", "bo", "ann"] {
                let claims = JSON.of(["iss": "login", "aud": "web", "sub": user, "exp": fixture.clock.now.seconds + 60])
                _ = try await fixture.client.send(get("/a", ("Authorization", provider.token(claims: claims))))
            }
            let callers = try await fixture.impact(on: "/**")["callers"].array ?? []
            #expect(callers.map { $0.numbers("requests", "clients", "clients_refused") } == [[3, 2, 0]])
        }
    }

    @Test func anyReplicaAnswersForAllAndAClientOfSeveralCountsOnce() async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            let other = try await fixture.addGateway()
            let app = try await fixture.iPhone().enroll()
            for client in [fixture.client, other] { _ = try await client.send(app.sign(get("/token/a"), .token)) }
            let refused = try await other.send(get("/token/a")).headers["x-request-id"]?.text ?? "none"
            try await fixture.addGateway()
            for replica in 0..<3 {
                let row = try await fixture.impact(on: "/token/**", replica: replica)
                #expect(row.numbers("requests", "requests_refused", "installs", "others") == [3, 1, 1, 1])
                #expect(
                    try await fixture.refusals(refused, replica: replica).map { $0["code"].string } == [
                        "credentials_missing"
                    ])
            }
        }
    }

    @Test(arguments: StoreKind.allCases) func historyIsKeptByTheMinuteAndByTheHour(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
            $0.routes = "- {path: /**, name: all}"
        } test: { fixture in
            for (number, pause) in [TimeSpan.days(12), .days(20), .days(2), .hours(5), .minutes(2), .zero].enumerated()
            {
                for address in [0, number + 1] {
                    _ = try await fixture.client(at: "203.0.113.\(address)").send(get("/a"))
                }
                try await fixture.catchUp()
                fixture.clock.advance(pause)
            }
            for (hours, rounds) in [(1, 2), (24, 3), (168, 4), (720, 5)] {
                let row = try await fixture.impact(on: "all", hours: hours)
                #expect(row.numbers("requests", "clients") == [2 * rounds, rounds + 1])
            }
            for (hours, step) in [(24, 60), (720, 3600)] {
                let report = try await fixture.admin("GET", "/api/impact?route=all&hours=\(hours)").json
                let trend = report["routes"].array?.first?["trend"].array ?? []
                #expect(report["trend_step_seconds"].int == step && trend.count >= 3)
                #expect(trend.last?["time"].time?.seconds == fixture.clock.now.seconds / step * step)
            }
            for query in ["hours=0", "hours=721", "hours=a"] {
                #expect(try await fixture.admin("GET", "/api/impact?" + query).status == 400)
            }
            #expect(try await fixture.admin("GET", "/api/impact?route=none").status == 404)
        }
    }

    @Test func piecesAreSummedWithoutLoss() async throws {
        try await withPipeline { fixture in
            for number in 0..<300 {
                _ = try await fixture.client(at: "10.0.\(number / 200).\(number % 200)").send(get("/a"))
                try await fixture.catchUp()
            }
            fixture.clock.advance(.hours(1))
            #expect(try await fixture.impact(on: "/**").numbers("requests", "clients") == [300, 300])
        }
    }

    @Test func whatALibraryCuresLocksNobodyOutAndAnOutageIsNoVerdict() async throws {
        try await withPipeline { fixture in
            let android = try await fixture.android().enroll()
            fixture.mock.with { $0.outages[.decode] = .status(503) }
            #expect(try await android.call(get("/attested/a"), .attested).outcome == "vendor_unavailable")
            #expect(try await fixture.impact(on: "/attested/**").numbers("requests", "requests_refused") == [1, 0])
            fixture.clock.advance(.minutes(11))
            #expect(try await android.call(get("/a")).outcome == "token_expired")
            #expect(try await fixture.impact(on: "/**").numbers("installs_refused", "installs_locked_out") == [1, 0])
        }
    }

    @Test func onlyThePresentCandidatesFiguresAreShown() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone { $0.category = 2 }.enroll()
            var candidate = fixture.setup
            for (tier, refused) in [("strong", 1), ("low", 0)] {
                candidate.routes = "- {path: /**, tier: \(tier)}"
                try await fixture.reload(candidate: candidate)
                #expect(try await fixture.impact(on: "/**")["candidate"]["requests"].int == 0)
                #expect(try await app.call(get("/a")).status == 200)
                try await eventually("the candidate") {
                    try await fixture.impact(on: "/**")["candidate"]["requests"].int == 1
                }
                let row = try await fixture.impact(on: "/**")
                #expect(row["installs_refused"].int == 0 && row["candidate"]["installs_refused"].int == refused)
            }
        }
    }

    @Test func anOutageOfTheStoreLosesOnlyItsOwnCounts() async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            _ = try await fixture.client.send(get("/a"))
            try await fixture.catchUp()
            let other = try await fixture.client(at: "203.0.113.1")
            _ = try await fixture.redis?.cli("acl", "setuser", "default", "-rpush")
            #expect(try await other.send(get("/a")).outcome == "credentials_missing")
            try await fixture.catchUp()
            #expect(try await fixture.refusals().count == 2)
            _ = try await fixture.redis?.cli("acl", "setuser", "default", "+rpush")
            _ = try await other.send(get("/a"))
            #expect(try await fixture.impact(on: "/**").numbers("requests", "clients") == [2, 2])
        }
    }
}
