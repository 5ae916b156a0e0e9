import Store
import TestSupport
import Testing

extension GatewayFixture {
    @discardableResult
    fileprivate func override(_ relax: String, for span: String = "1h") async throws -> Response {
        try await post("/api/override", .of(["relax": relax, "for": span, "reason": "a bad tier"]))
    }

    fileprivate func catchUpAll() async throws { for runtime in runtimes + runtimes { try await runtime.catchUp() } }

    fileprivate func relaxed() async throws -> [String] {
        var found: [String] = []
        for replica in runtimes.indices {
            found.append(try await admin("GET", "/api/override", replica: replica).json["relax"].string ?? "off")
        }
        return found
    }

    fileprivate func audited() async throws -> [String] {
        try await admin("GET", "/api/audit").json["entries"].array?.map { $0["action"].string ?? "" }.reversed() ?? []
    }
}

struct OverrideTests {
    private func configure(_ setup: inout GatewayFixture.Setup) {
        setup.top = "callers: {partner: {addresses: [192.0.2.0/24]}}"
        setup.routes = """
            - {path: /low/**, tier: low}
            - {path: /partners, apps: [], callers: [partner]}
            - {path: /otp, rate_limit: {standard: 1/h}}
            - {path: /upload, grants: true}
            - {path: /ramp, mode: 99.99%}
            - {path: /**}
            """
    }

    @Test func tiersExcusesTheTierAndNothingElse() async throws {
        try await withPipeline(configure) { fixture in
            let rooted = try await fixture.android { $0.root() }.enroll()
            let revoked = try await fixture.android { $0.root() }.enroll().signIn(as: "mallory")
            let debug = try await fixture.debug().enroll()
            try await fixture.post("/api/users/mallory/ban")
            #expect(try await rooted.call(get("/a")).outcome == "tier_insufficient")
            #expect(try await fixture.override("tiers").json["scope"].string == "fleet")
            try await fixture.catchUp()

            let passed = try await rooted.call(get("/a"))
            #expect(passed.seen("x-attest-status") == "verified" && passed.seen("x-attest-tier") == "low")
            try await eventually("a note") { fixture.logText.contains("through despite tier_insufficient") }
            let grant = Request(post: "/attest/v1/grant", .of(["method": "PUT", "target": "/upload"]))
            let replayed = try await rooted.sign(get("/a"))
            let outcomes = try await [
                rooted.call(grant).outcome, debug.call(get("/a")).outcome, revoked.call(get("/a")).outcome,
                rooted.call(get("/a"), .token).outcome, fixture.outcome(get("/a")),
                rooted.call(get("/partners")).outcome,
                rooted.call(get("/otp")).outcome, rooted.call(get("/otp")).outcome, fixture.outcome(replayed),
                fixture.outcome(replayed),
            ]
            #expect(
                outcomes == [
                    "200", "tier_insufficient", "user_banned", "proof_missing", "credentials_missing",
                    "app_not_allowed",
                    "200", "rate_limited", "200", "proof_replayed",
                ])
        }
    }

    @Test func allObservesEveryRouteButThoseForCallersAlone() async throws {
        try await withPipeline(configure) { fixture in
            try await fixture.post("/api/users/mallory/ban")
            try await fixture.override("all")
            let passed = try await fixture.client.send(get("/a", ("X-Sample-User", "mallory")))
            #expect(
                passed.seen("x-attest-status") == "unverified"
                    && passed.seen("x-attest-reason") == "credentials_missing")
            // A cache would go on serving it after the override.
            #expect(passed.headers["cache-control"]?.text.contains("private") == true)
            #expect(try await fixture.outcome(get("/ramp")) == "200")
            #expect(try await fixture.client.send(get("/partners")).status == 403)
        }
    }

    @Test func anAmbiguousPathIsObservedUnlessSomeRouteStaysEnforced() async throws {
        try await withPipeline { fixture in
            try await fixture.override("all")
            #expect(try await fixture.outcome(get("/a%5Cb")) == "200")
            try await fixture.reload(configure)
            #expect(try await fixture.outcome(get("/a%5Cb")) == "path_ambiguous")
        }
    }

    @Test func anOrderThatWasHeldUpLosesToALaterOne() async throws {
        try await withPipeline { fixture in
            let (stored, now) = (
                StoredOverride(
                    store: try SQLiteStore(
                        path: fixture.scratch.path + "/own.db", role: .gateway, clock: fixture.clock.read)),
                fixture.clock.now
            )
            let end = Override(nil, givenAt: now - .seconds(1), until: now)
            _ = try await stored.give(end) { now }
            let early = try await stored.give(Override(.all, givenAt: now - .seconds(2), until: now + .hours(1))) {
                now
            }
            #expect(early == end)
            // By this clock, the end lies in the future.
            let skewed = try await stored.give(Override(.all, givenAt: now - .hours(1), until: now)) { now - .hours(1) }
            #expect(skewed.relaxation == .all && skewed.givenAt > end.givenAt)
        }
    }

    @Test func aPolicyWithoutAppsIsAllForCallers() async throws {
        try await withPipeline { setup in
            setup.top = "callers: {partner: {addresses: [192.0.2.0/24]}}"
            setup.routes = "- {path: /**, callers: [partner]}"
            setup.edit = { String($0.split(separator: "\napps:")[0]) }
        } test: { fixture in
            let reply = try await fixture.override("all")
            #expect(reply.json["relax"].string == "all")
            #expect(try await fixture.client.send(get("/a")).status == 403)
        }
    }

    @Test(arguments: ["tiers", "all"]) func impactStillCountsWhatThePolicyWouldRefuse(relax: String) async throws {
        try await withPipeline(configure) { fixture in
            try await fixture.override(relax)
            #expect(try await fixture.android { $0.root() }.enroll().call(get("/a")).status == 200)
            #expect(try await fixture.impact(on: "/**").numbers("requests", "requests_refused") == [1, 1])
        }
    }

    @Test func itReachesTheFleetEndsByItselfAndIsAudited() async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            let other = try await fixture.addGateway()
            try await fixture.override("all")
            try await fixture.catchUpAll()
            #expect(try await fixture.outcome(get("/a"), via: other) == "200")
            let gauges = try await fixture.series(.override).filter { $0["value"].int == 1 }
            #expect(gauges.map { $0["relax"].string } == ["all"])
            try await fixture.addGateway()
            #expect(try await fixture.relaxed() == ["all", "all", "all"])

            #expect(try await fixture.admin("DELETE", "/api/override", replica: 1).status == 200)
            try await fixture.catchUpAll()
            #expect(try await fixture.relaxed() == ["off", "off", "off"])

            try await fixture.override("all", for: "10m")
            try await fixture.catchUpAll()
            fixture.clock.advance(.minutes(10))
            #expect(try await fixture.outcome(get("/a"), via: other) == "credentials_missing")
            #expect(try await fixture.audited() == ["override_started", "override_ended", "override_started"])
        }
    }

    @Test(arguments: [("all", "25h"), ("all", "0s"), ("all", "soon"), ("everything", "1h")])
    func aBadOrderChangesNothing(relax: String, span: String) async throws {
        try await withPipeline { fixture in
            let reply = try await fixture.override(relax, for: span)
            #expect(reply.status == 400)
            #expect(try await fixture.relaxed() == ["off"])
        }
    }

    @Test func withoutTheStoreItAppliesHereAndSpreadsLater() async throws {
        try await withGateway {
            $0.store = .redis
        } test: { fixture in
            let other = try await fixture.addGateway()
            try await fixture.redis?.kill()
            let reply = try await fixture.override("all").json
            #expect(
                reply["scope"].string == "replica" && reply["warning"].string?.contains("this replica alone") == true)
            #expect(
                try await [fixture.outcome(get("/a")), fixture.outcome(get("/a"), via: other)] == [
                    "200", "credentials_missing",
                ])
            try await fixture.redis?.start()
            try await eventually("the other replica") { try await fixture.relaxed() == ["all", "all"] }
            try await eventually("the audit log") { try await fixture.audited() == ["override_started"] }
        }
    }

    @Test func aStoreThatLosesTheEndDoesNotStartItAgain() async throws {
        try await withPipeline {
            $0.store = .redis
        } test: { fixture in
            try await fixture.override("all")
            let key = "attestgate:v:override"
            try await fixture.redis?.cli("copy", key, "backup")
            _ = try await fixture.admin("DELETE", "/api/override")
            #expect(try await fixture.redis?.cli("copy", "backup", key, "replace").trimmed == "1")
            try await fixture.catchUp()
            try await fixture.addGateway()
            #expect(try await fixture.relaxed() == ["off", "off"])
        }
    }

    @Test func aWrongClockCannotMakeItLast() {
        let (now, overrides) = (Timestamp.now, OverrideSwitch())
        overrides.adopt(Override(.all, givenAt: now + .days(300), until: now + .days(301)), at: now)
        #expect(overrides.relaxation(at: now + .hours(23)) == .all && overrides.relaxation(at: now + .days(1)) == nil)
        #expect(overrides.worthKeeping(at: now + .days(1)) == nil)
    }
}
