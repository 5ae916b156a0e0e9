import Store
import TestSupport
import Testing

struct BlockTests {
    private func block(_ fixture: GatewayFixture, _ kind: String, _ value: String, _ more: JSON = .object([]))
        async throws -> JSON
    {
        let order = JSON.of(["kind": kind, "value": value])
        return try await fixture.post("/api/blocks", .object((order.members ?? []) + (more.members ?? []))).json
    }

    @Test(arguments: StoreKind.allCases) func aKeyIsShutOutWithoutItsEarlierOwnersAndLetInAgain(store: StoreKind)
        async throws
    {
        try await withSignals(store: store, replicas: store == .redis ? 2 : 1) { fixture in
            let (key, last) = (try simulation.factoryKey(), fixture.runtimes.count - 1)
            let owner = try await fixture.android(under: key, at: "12.0.0.1", replica: last).enroll()
            // Its enrolment is filed by now, and the others' are not.
            fixture.clock.advance(.days(2))
            try await fixture.settle()
            try await owner.renew(withEvidence: true)
            var fakes: [SimulatedApp] = []
            for number in 0..<3 {
                fakes.append(try await fixture.android(under: key, at: "13.0.\(number).1", replica: last).enroll())
            }
            let grant = try await fakes[0].call(
                Request(post: "/attest/v1/grant", .of(["method": "GET", "target": "/deny/a"])))

            let all = try await block(fixture, "attestation_key", key.digest.uppercased(), .of(["dry_run": true]))
            #expect(all["installs"].int == 4 && all["uncounted"].strings.count == 1)
            #expect(try await fixture.admin("GET", "/api/blocks").json["blocks"] == .array([]))
            let made = try await block(
                fixture, "attestation_key", key.digest, .of(["since": fixture.clock.now, "for": "7d"]))
            #expect(made.numbers("installs", "spared") == [3, 1] && made["uncounted"] == .array([]))
            try await fixture.settle()
            for app in fakes {
                #expect(try await app.call(get("/token/a"), .token).outcome == "blocked")
                #expect(try await fixture.outcome(app.renewal(withEvidence: true), via: app.client) == "blocked")
            }
            #expect(
                try await fixture.outcome(get("/deny/a").with("X-Attest-Grant", grant.json["grant"].string))
                    == "blocked")
            #expect(try await fixture.explanation(of: fakes[0], at: "/a") == "blocked")
            let next = try await fixture.android(under: key, at: "14.0.0.1")
            #expect(try await fixture.outcome(next.enrolment(), via: next.client) == "blocked")
            #expect(try await owner.call(get("/a")).outcome == "200")
            // Neither an exception nor an override of tiers lifts it.
            try await fixture.post("/api/installs/\(fakes[0].installID)/allow", .of(["tier": "strong", "for": "1h"]))
            try await fixture.post("/api/override", .of(["relax": "tiers", "for": "1h"]))
            try await fixture.settle()
            #expect(try await fakes[0].call(get("/a")).outcome == "blocked")

            let id = made["id"].string ?? ""
            #expect(try await fixture.admin("DELETE", "/api/blocks/" + id).status == 200)
            #expect(try await fixture.admin("DELETE", "/api/blocks/" + id).status == 404)
            try await fixture.settle()
            for app in fakes + [try await next.enroll()] { #expect(try await app.call(get("/a")).outcome == "200") }
            let audit = try await fixture.admin("GET", "/api/audit").json["entries"].array ?? []
            #expect(
                audit.compactMap { $0["action"].string }.filter { $0.hasSuffix("blocked") } == ["unblocked", "blocked"])
            try await eventually("the events") {
                fixture.events("block").count == last + 1 && fixture.events("unblock").count == last + 1
            }
        }
    }

    @Test(arguments: StoreKind.allCases) func aNetworksBlockOutlastsWhatIsKeptOfTheNetwork(store: StoreKind)
        async throws
    {
        try await withSignals(store: store) { fixture in
            func phone(at address: String) async throws -> SimulatedApp {
                try await fixture.move(fixture.iPhone(), to: address).enroll()
            }
            let ancient = try await phone(at: "2001:db8:7:1::1")
            fixture.clock.advance(.days(2))
            try await fixture.settle()
            #expect(try await fixture.details(of: ancient)["network"].string == "2001:db8:7::/48")
            fixture.clock.advance(.days(29))
            let (covered, other) = try await (phone(at: "2001:db8:7:2::1"), phone(at: "2001:db8:8::1"))
            fixture.clock.advance(.days(20))
            try await fixture.settle()
            #expect(try await fixture.details(of: ancient)["network"] == .null)
            let found = try await fixture.admin("GET", "/api/search?q=2001:db8:7::99").json["link"]
            #expect(found["installs"].array?.map { $0["id"].string } == [covered.installID.canonical])

            #expect(try await block(fixture, "network", "2001:DB8:7::/48", .of(["for": "60d"]))["installs"].int == 1)
            fixture.clock.advance(.days(59))
            try await fixture.settle()
            var outcomes: [String] = []
            for app in [ancient, covered, other] {
                // Where it calls from now does not matter.
                try await fixture.move(app, to: app === covered ? "12.0.0.1" : "2001:db8:7::5")
                outcomes.append(try await fixture.outcome(app.renewal(withEvidence: true), via: app.client))
            }
            #expect(outcomes == ["200", "blocked", "200"])
            let new = try await fixture.move(fixture.iPhone(), to: "2001:db8:7::6")
            #expect(try await fixture.outcome(new.enrolment(), via: new.client) == "blocked")
            fixture.clock.advance(.days(1))
            #expect(try await fixture.outcome(covered.renewal(withEvidence: true), via: covered.client) == "200")
        }
    }

    @Test(arguments: [true, false]) func anEarlierReleasesInstallsAreKnownByTheirSerials(hasNewInstall: Bool)
        async throws
    {
        try await withSignals(store: .redis) { fixture in
            let key = try simulation.factoryKey()
            let (old, other) = try await (
                fixture.android(under: key, at: "12.0.0.1").enroll(), fixture.android().enroll()
            )
            for app in [old, other] {
                let name = "attestgate:i:" + app.installID
                var document = try JSON(parsing: await fixture.redis?.cli("HGET", name, "d") ?? "")
                document["f"] = .object(
                    (document["f"].members ?? []).filter { !["attestation_key", "n"].contains($0.name) })
                _ = try await fixture.redis?.cli("HSET", name, "d", document.serialized)
                try await app.renew()
            }
            if hasNewInstall { try await fixture.android(under: key, at: "12.0.0.1").enroll() }
            let made = try await block(fixture, "attestation_key", key.digest)
            #expect(made["uncounted"].strings.count == (hasNewInstall ? 1 : 2))
            let attempt = try await fixture.android(under: key, at: "12.0.0.1")
            if !hasNewInstall {
                #expect(try await fixture.outcome(attempt.enrolment(), via: attempt.client) == "blocked")
            }
            try await eventually("the block to reach it") { try await old.call(get("/a")).outcome == "blocked" }
            #expect(try await other.call(get("/a")).outcome == "200")
        }
    }

    @Test func aChainThatIsAddedLaterOrLengthenedGainsNothing() async throws {
        try await withSignals { fixture in
            let key = try simulation.factoryKey()
            let late = try await fixture.android(under: key, at: "12.0.0.1")
            late.android.sendsChain = false
            try await late.enroll()
            fixture.clock.advance(.minutes(1))
            late.android.sendsChain = true
            try await late.enroll()
            let longer = try await fixture.android(
                under: key.issue(.init(name: "Inserted", isAuthority: true)), at: "12.0.0.1")
            longer.android.certificatesAbove = [key]
            try await longer.enroll()
            #expect(try await block(fixture, "attestation_key", key.digest, .of(["since": "10s"]))["installs"].int == 2)
            for app in [late, longer] { #expect(try await app.call(get("/a")).outcome == "blocked") }
        }
    }

    @Test func aBlockSpendsNoDecodeAndReachesGrantsAndAppsThatSignEveryRequest() async throws {
        try await withPipeline {
            ($0.routes, $0.apple) = (GatewayFixture.signalRoutes, ["signed_requests: true"])
        } test: { fixture in
            let (android, signing) = (try await fixture.android().enroll(), try fixture.iPhone())
            try await signing.enrollForSignedRequests()
            let made = try await block(fixture, "network", "127.0.0.1")
            #expect(made["installs"].int == 2)
            let decodes = fixture.mock.with { $0.calls[.decode] }
            let grant = Request(post: "/attest/v1/grant", .of(["method": "GET", "target": "/deny/a"]))
            for request in try await [
                android.sign(grant), android.sign(get("/attested/a"), .attested), android.renewal(withEvidence: true),
                fixture.android().enrolment(), signing.assert(get("/a"), at: fixture.clock.now),
            ] {
                #expect(try await fixture.outcome(request) == "blocked")
            }
            #expect(fixture.mock.with { $0.calls[.decode] } == decodes)
            await #expect(throws: SimulatedApp.Refused.self) { try await fixture.iPhone().enrollForSignedRequests() }
            _ = try await fixture.admin("DELETE", "/api/blocks/" + (made["id"].string ?? ""))
            #expect(try await android.call(grant).outcome == "200")
        }
    }

    @Test func aSparedOwnerIsNotToldToEnrolAgain() async throws {
        try await withSignals { fixture in
            let key = try simulation.factoryKey()
            let owner = try await fixture.android(under: key, at: "12.0.0.1")
            owner.android.patchLevel = 202_001
            try await owner.enroll()
            fixture.clock.advance(.days(15))
            #expect(
                try await fixture.outcome(owner.renewal(withEvidence: true), via: owner.client) == "install_unknown")
            _ = try await block(fixture, "attestation_key", key.digest, .of(["since": "1h"]))
            #expect(try await fixture.outcome(owner.renewal(withEvidence: true), via: owner.client) == "200")
        }
    }

    @Test func aLostBlockIsWrittenBackAndALiftedOneIsNot() async throws {
        try await withSignals(store: .redis, replicas: 2) { fixture in
            let ids = try await [block(fixture, "network", "12.0.0.9"), block(fixture, "network", "13.0.0.0/24")].map {
                $0["id"].string ?? ""
            }
            try await fixture.settle()
            _ = try await fixture.admin("DELETE", "/api/blocks/" + ids[1])
            _ = try await fixture.redis?.cli("FLUSHALL")
            for runtime in fixture.runtimes.reversed() { try await runtime.catchUp() }
            fixture.clock.advance(.minutes(1))
            try await fixture.settle()
            try await fixture.addGateway()
            for replica in 0..<3 {
                let blocks = try await fixture.admin("GET", "/api/blocks", replica: replica).json["blocks"].array
                #expect(blocks?.map { $0["id"].string } == [ids[0]])
            }
        }
    }

    @Test func aDeletedInstallLeavesEverySearch() async throws {
        try await withSignals { fixture in
            let key = try simulation.factoryKey()
            var apps = try await [
                fixture.android(under: key, at: "12.0.0.1").enroll(),
                fixture.android(under: key, at: "12.0.0.2").enroll(),
            ]
            fixture.clock.advance(.days(1))
            try await fixture.settle()
            apps.append(try await fixture.android(under: key, at: "12.0.0.3").enroll())
            for app in apps.dropFirst() { _ = try await fixture.admin("DELETE", "/api/installs/" + app.installID) }
            for query in [key.digest, "12.0.0.0%2F24"] {
                #expect(try await fixture.admin("GET", "/api/search?q=" + query).json["link"]["count"].int == 1)
            }
        }
    }

    @Test func theCommandsFindBlockAndUndoAndAnExportKeepsTheBlock() async throws {
        try await withSignals(top: "signals: {shared_key: 2/1h}") { fixture in
            let (key, policy) = (try fixture.remoteKey(), try fixture.writePolicy())
            var apps: [SimulatedApp] = []
            for _ in 0..<3 {
                apps.append(
                    try await fixture.android(under: key, isRemote: true, at: "12.0.0.1").enroll().signIn(as: "ann"))
            }
            try await fixture.settle()
            let list = try JSON(parsing: await attestgate("findings", "--json", "--policy", policy).output)["findings"]
                .array
            #expect(list?.map { $0.numbers("installs", "users") } == [[3, 1]])
            let shown = try await attestgate("findings", list?.first?["id"].string ?? "", "--policy", policy).output
            #expect([key.digest, apps[0].installID, "12.0.0.0/24", "ann"].allSatisfy(shown.contains))
            #expect(try await attestgate("search", "12.0.0.200", "--policy", policy).output.contains(apps[0].installID))
            #expect(
                try await attestgate("block", key.digest, "--dry-run", "--policy", policy).output.hasPrefix(
                    "It would refuse 3 installs"))
            #expect(try await attestgate("blocks", "--policy", policy).output == "No block is in force.\n")

            let made = try JSON(
                parsing: await attestgate("block", "network", "12.0.0.0/24", "--json", "--policy", policy).output)
            try await fixture.settle()
            #expect(try await apps[0].call(get("/a")).outcome == "blocked")
            let export = try fixture.scratch.write(
                "export.jsonl", await attestgate("installs", "export", "--policy", policy).output)
            #expect(try await attestgate("unblock", made["id"].string ?? "", "--policy", policy).status == 0)
            try await fixture.settle()
            #expect(try await apps[0].call(get("/a")).outcome == "200")

            let other = try fixture.scratch.write(
                "other.yaml", fixture.policyText(fixture.setup).replacing("store.db", with: "other.db"))
            #expect(try await attestgate("installs", "import", export, "--policy", other).status == 0)
            let details = try JSON(
                parsing: await attestgate("installs", "show", apps[0].installID, "--json", "--policy", other).output)
            #expect(details["blocked_by"] == made["id"])
        }
    }

    @Test func asManyBlocksAsAStoreHoldsAreImportedAtOnce() async throws {
        try await withSignals { fixture in
            let rows = (0...5000).map {
                #"{"format":1,"block":{"value":"12.\#($0 / 256).\#($0 % 256).0/24","at":1,"actor":"a","aliases":""}}"#
            }
            let file = try fixture.scratch.write("blocks.jsonl", rows.joined(separator: "\n"))
            for told in ["5000 new, 0 already known", "0 new, 5000 already known"] {
                let result = try await attestgate("installs", "import", file, "--policy", fixture.writePolicy())
                #expect(result.output == "Imported \(told), 1 bad.\n" && result.errors.contains("5000 blocks already"))
            }
        }
    }

    @Test func aBlockCutsAnOpenStream() async throws {
        try await withGateway { fixture in
            let ends = Collected<Bool>()
            let api = try await fixture.serve { exchange in
                exchange.begin(ResponseHead(status: 200))
                exchange.write("data".slice)
                try await exchange.flush()
                await Loops.peers.sleep(.seconds(5))
                ends.add(true)
                exchange.end(trailers: nil)
                try await exchange.flush()
            }
            try await fixture.reload { $0.upstream = "\"http://\(api.endpoint)\"" }
            let (request, client) = (try await fixture.iPhone().enroll().sign(get("/a")), fixture.client)
            let stream = Task { try await client.send(request).status }
            try await eventually("the request") { try await fixture.series(.inFlight).first?["value"].int == 1 }
            _ = try await block(fixture, "network", "127.0.0.1")
            #expect((try? await stream.value) == nil && ends.items.isEmpty)
        }
    }

    @Test(arguments: StoreKind.allCases) func aNetworksFiledInstallsAreFoundWithAKeyOrWithout(store: StoreKind)
        async throws
    {
        try await withSignals(store: store) { fixture in
            var ids: [String] = []
            for _ in 0..<3 {
                let android = try await fixture.android(under: simulation.factoryKey(), at: "12.0.0.1")
                for app in [android, try await fixture.move(fixture.iPhone(), to: "12.0.0.2")] {
                    ids.append(try await app.enroll().installID.canonical)
                }
            }
            fixture.clock.advance(.days(2))
            try await fixture.settle()
            for id in ids.prefix(2) { #expect(try await fixture.admin("DELETE", "/api/installs/" + id).status == 200) }
            let link = try await fixture.admin("GET", "/api/search?q=12.0.0.9").json["link"]
            let found = (link["installs"].array ?? []).compactMap { $0["id"].string?.canonical }
            #expect(link["count"].int == 4 && found == ids.dropFirst(2).reversed())
        }
    }

    @Test func anOrderThatCouldBeMeantOtherwiseIsRefused() async throws {
        try await withSignals { fixture in
            let orders: [JSON] = [
                .of(["kind": "user", "value": "ann"]), .of(["kind": "network", "value": "12.0.0.0/16"]),
                .of(["kind": "network", "value": "12.0.0.7/32"]),
                .of(["kind": "attestation_key", "value": "12.0.0.0/24"]),
                .of(["kind": "attestation_key", "value": "abcd"]),
                .of(["kind": "network", "value": "12.0.0.1", "for": "0s"]),
                .of(["kind": "network", "value": "12.0.0.1", "since": "yesterday"]),
                .of(["kind": "network", "value": "12.0.0.1", "since": "2099-01-01"]),
                .of(["kind": "network", "value": "12.0.0.1", "dry_run": "yes"]),
            ]
            for order in orders {
                let reply = try await fixture.post("/api/blocks", order)
                #expect(reply.status == 400, "\(order.serialized)")
            }
            #expect(try await fixture.admin("GET", "/api/blocks").json["blocks"] == .array([]))
        }
    }
}
