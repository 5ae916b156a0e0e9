import TestSupport
import Testing

extension JSON {
    /// A breakdown's rows, as "name locked-out/refused/all".
    fileprivate var shares: [String] {
        (array ?? []).map { row in
            let counts = row.numbers("clients_locked_out", "clients_refused", "clients").map { String($0 ?? -1) }
            return (row["name"].string ?? "") + " " + counts.joined(separator: "/")
        }
    }
}

struct LockedOutTests {
    private func android(_ fixture: GatewayFixture, _ model: String?, _ change: (SimulatedAndroid) -> Void = { _ in })
        throws -> SimulatedApp
    {
        let app = try fixture.android(change)
        app.statedDevice = .of(["model": model])
        return app
    }

    @Test(arguments: StoreKind.allCases) func eachRouteSaysWhomItShutsOut(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
            $0.routes = "- {path: /**, mode: observe}"
        } test: { fixture in
            let iPhone = try fixture.iPhone { $0.osVersion = "18.2" }
            iPhone.statedDevice = .of(["manufacturer": "Apple", "model": "iPhone15,2", "os_version": "18.2.0"])
            let fleet = try [
                android(fixture, nil) { ($0.manufacturer, $0.model) = ("Google", "Pixel 8") },
                android(fixture, "Google Pixel 8") { $0.root() }, android(fixture, nil), iPhone,
                android(fixture, "Mate 30") { ($0.tokens, $0.osVersion) = (.none, 100_000) },
                android(fixture, "Mate 30") { ($0.tokens, $0.osVersion) = (.none, 100_000) },
            ]
            for app in fleet { for _ in 0..<2 { _ = try await app.enroll().call(get("/a")) } }
            let row = try await fixture.impact(on: "/**")
            #expect(row["apps"].shares == ["shop 3/3/6"])
            #expect(
                row["models"].shares == [
                    "Mate 30 2/2/2", "Google Pixel 8 1/1/2", "Apple iPhone15,2 0/0/1", "unknown 0/0/1",
                ])
            #expect(row["os_versions"].shares == ["android 10 2/2/2", "android 16 1/1/3", "apple 18.2 0/0/1"])
            #expect(row["models"].array?.first?.numbers("requests", "requests_refused") == [4, 4])
            #expect(try await fixture.impact(on: "/**", hours: 168)["models"] == row["models"])
            #expect(try await fixture.series(.requests).contains { $0["app"].string == "shop" })

            let ids = Set(fleet.suffix(2).map(\.installID))
            for query in ["model=Mate%2030", "platform=android&os_version=10"] {
                let listed = try await fixture.admin("GET", "/api/installs?" + query).json["installs"].array ?? []
                let refused =
                    try await fixture.admin("GET", "/api/refusals?route=/**&" + query).json["groups"].array ?? []
                #expect(Set(listed.map { $0["id"].string ?? "" }) == ids)
                #expect(Set(refused.map { $0["install"].string ?? "" }) == ids && refused.first?["count"].int == 2)
            }
            let text = try await attestgate(
                "installs", "list", "--where", "Boot=unverified", "--policy", fixture.writePolicy())
            #expect(text.output.pieces("\n").count == 3 && text.output.contains(fleet[1].installID))

            iPhone.statedDevice = .of(["os_version": "27"])
            try await iPhone.renew()
            _ = try await iPhone.call(get("/a"))
            #expect(try await fixture.impact(on: "/**")["os_versions"].shares.contains("apple 27 0/0/1"))
        }
    }

    @Test func thoseWhoRecoverAreNotLockedOutAndACandidateHasItsOwnRows() async throws {
        try await withPipeline { fixture in
            var candidate = fixture.setup
            candidate.routes = "- {path: /**, tier: strong}"
            try await fixture.reload(candidate: candidate)
            let fleet = try [android(fixture, "Play"), android(fixture, "No Play") { $0.tokens = .none }]
            for app in fleet { _ = try await app.enroll().call(get("/attested/a")) }
            try await eventually("the forecast") {
                let row = try await fixture.impact(on: "/attested/**")
                return row["models"].shares == ["No Play 1/1/1", "Play 0/1/1"]
                    && row["candidate"]["models"].shares == ["No Play 1/1/1", "Play 0/0/1"]
            }
        }
    }

    @Test func phonesThatCannotEnrolAreCountedOneByOne() async throws {
        try await withPipeline { fixture in
            for _ in 0..<2 {
                let app = try fixture.android { ($0.model, $0.defect, $0.tokens) = ("Fire HD", .untrustedRoot, .none) }
                #expect(try await fixture.outcome(app.enrolment()) == "evidence_invalid")
            }
            for (status, model) in [(429, "In the quota"), (503, "In the outage")] {
                fixture.mock.with { $0.outages[.decode] = .status(status) }
                let app = try android(fixture, model) { $0.sendsChain = false }
                #expect(try await fixture.outcome(app.enrolment()) == "vendor_unavailable")
            }
            let row = try await fixture.impact(on: "/attest/v1/enroll")
            #expect(
                row.numbers("clients_refused", "installs_locked_out") == [4, 2] && row["apps"].shares == ["shop 2/4/4"])
            #expect(row["models"].shares == ["Fire HD 2/2/2", "In the outage 0/1/1", "In the quota 0/1/1"])
            #expect(row["reasons"].array?.map { $0["reason"].string } == ["unknown_root", "google_429", "google_5xx"])
        }
    }

    @Test func thoseWhoGetNoChallengeShowToo() async throws {
        try await withPipeline {
            $0.limits = "per_address: 1/h"
        } test: { fixture in
            try await fixture.iPhone().enroll()
            #expect(try await fixture.impact(on: "/attest/v1/challenge") == .null)
            _ = try? await fixture.iPhone().enroll()
            let reason = try await fixture.impact(on: "/attest/v1/challenge")["reasons"].array?.first ?? .null
            #expect(
                reason["reason"].string == "per_address" && reason["cure"].string?.contains("trusted_proxies") == true)
        }
    }

    @Test func clientsWithNoTokenAreSplitByTheirKind() async throws {
        let agents: [(String?, String)] = [
            ("okhttp/4.12.0", "android_app"), ("Dalvik/2.1.0 (Linux; U; Android 14; Pixel 8)", "android_app"),
            ("Shop/7 CFNetwork/1494.0.7 Darwin/23.4.0", "apple_app"), ("Shop/1.0 (iOS 17.4)", "apple_app"),
            ("Dart/3.3 (dart:io)", "flutter_app"), ("Mozilla/5.0 (Linux; Android 10; K) Chrome/124.0", "browser"),
            ("Mozilla/5.0 (compatible; Googlebot/2.1)", "bot"), ("curl/8.5.0", "script"), ("axios/1.6.8", "script"),
            ("kube-probe/1.29", "health_check"), ("ELB-HealthChecker/2.0", "health_check"), ("Ünknown", "other"),
            (nil, "none"),
        ]
        try await withPipeline { fixture in
            for (index, (agent, kind)) in agents.enumerated() {
                let response = try await fixture.client(at: "203.0.113.\(index)").send(
                    get("/a").with("User-Agent", agent))
                let line = try await fixture.logLine(of: response)
                #expect(line["user_agent_kind"].string == kind && line["user_agent"].string == agent)
            }
            let rows = try await fixture.impact(on: "/**")["user_agents"].shares
            #expect(rows.count == 9 && rows.first == "android_app 2/2/2" && rows.last == "other 1/1/1")
        }
    }

    @Test func inventedModelsPushOutOnlyTheirLike() async throws {
        try await withPipeline { fixture in
            for number in 0..<130 {
                let app = try fixture.debug()
                app.statedDevice = .of(["model": "Invented \(number)", "os_version": number])
                _ = try await app.enroll().call(get("/token/a"), .token)
            }
            _ = try await android(fixture, "Rare") { $0.root() }.enroll().call(get("/token/a"), .token)
            let rows = try await fixture.impact(on: "/token/**")["models"].shares
            #expect(rows.count == 52 && rows.first == "other 80/80/80" && rows.contains("Rare 1/1/1"))
        }
    }

    @Test func storedNamesFitTheirRoomAndLoseNoRequest() throws {
        var route = RouteStats()
        func add(_ name: String, _ trust: DeviceLabel.Trust, clients: Int, requests: Int) {
            let series = ClientSeries(.model, name, trust: trust).series(.all)
            var tally = Tally(of: series)
            tally.requests = requests
            for client in 0..<clients { tally.sketch.insert(.init(hashing: "\(name) \(client)")) }
            route.tallies[series] = tally
        }
        for number in 0..<6000 {
            add("An invented model with a long name \(number)", .anyone, clients: 2, requests: 99)
        }
        for number in 0..<500 { add("Real \(number)", .vouched, clients: 1, requests: 1) }
        add("Common", .anyone, clients: 3, requests: 3)
        var stats = Stats()
        stats.routes["/a"] = route
        stats.fitClients()
        let kept = try #require(Stats(decoding: stats.encoded[...]).routes["/a"]?.tallies)
        let names = kept.keys.map { ClientSeries(of: $0).name }
        #expect(names.count == 701 && names.count { $0.hasPrefix("Real") } == 500 && names.contains("Common"))
        #expect(kept.values.reduce(0) { $0 + $1.requests } == 6000 * 99 + 503)
    }

    @Test func anEarlierReleaseFindsOnlyWhatItKnowsInItsList() async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            _ = try await android(fixture, "Secret model").enroll().call(get("/a"))
            try await fixture.catchUp()
            let hour = fixture.clock.now.minute / 60 * 60
            for (list, hasModels) in [("hour", false), ("clients-hour", true)] {
                let stored =
                    try await fixture.redis?.cli("lrange", "attestgate:l:figures:\(list):\(hour)", "0", "-1") ?? ""
                #expect(stored.contains("shop") == hasModels && stored.contains("/**"))
            }
        }
    }
}
