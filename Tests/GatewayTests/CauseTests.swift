import TestSupport
import Testing

/// The cause that the gateway knows, and true advice, wherever an operator looks.
struct CauseTests {
    /// The refusal's detail and its advice, which the log, the search and the figures must agree on.
    private func told(_ response: Response, on route: String, _ fixture: GatewayFixture) async throws -> (
        cause: String, detail: String, cure: String
    ) {
        func cause(_ json: JSON) -> String {
            ["code", "reason", "subreason"].compactMap { json[$0].string }.joined(separator: " ")
        }
        let line = try await fixture.logLine(of: response)
        let row = try await fixture.impact(on: route)["reasons"].array?.first { cause($0) == cause(line) } ?? .null
        let found = try await fixture.admin("GET", "/api/search?q=" + (line["request_id"].string ?? "")).json["groups"]
            .array?.first
        #expect(found?["detail"] == line["detail"] && found?["cure"] == row["cure"])
        return (cause(line), line["detail"].string ?? "", row["cure"].string ?? "")
    }

    @Test func anUnreadGraphQLRequestIsNotBlamedOnThePhone() async throws {
        try await withPipeline {
            $0.routes = "- {path: /**, graphql: {rules: [{fields: [mutation.pay], tier: strong}]}}"
        } test: { fixture in
            let (sound, rooted) = try await (
                fixture.iPhone { $0.category = 2 }.enroll(), fixture.android { $0.root() }.enroll()
            )
            let unlisted = Request(post: "/graphql", .of(["id": "not-listed"]))
            let found = try await told(sound.call(unlisted), on: "/**", fixture)
            #expect(
                found.cause == "tier_insufficient graphql_unreadable" && found.cure.contains("`persisted` manifest"))
            #expect(found.detail.contains("could not be read") && found.detail.contains("persisted"))
            // The rule that it really runs, and the route itself, are still about the phone.
            let pay = Request(post: "/graphql", .of(["query": "mutation { pay }"]))
            #expect(try await told(sound.call(pay), on: "/**", fixture).cause == "tier_insufficient launch")
            #expect(try await told(rooted.call(unlisted), on: "/**", fixture).cause == "tier_insufficient device")
        }
    }

    @Test func missingEvidenceIsToldApartFromBadEvidence() async throws {
        let cases: [(change: @Sendable (SimulatedAndroid) -> Void, cause: String, cure: String)] = [
            ({ $0.sendsChain = false }, "key no_key_attestation", "gave no key attestation"),
            ({ $0.defect = .softwareKey }, "key chain_untrusted", "did not count"),
            ({ $0.tokens = .none }, "app no_verdict", "no Play verdict"), ({ $0.labels = [] }, "device", "uncertified"),
            ({ $0.bootState = 1 }, "boot", "`boot_key`"),
            ({ $0.recognition = "UNRECOGNIZED_VERSION" }, "app", "Google Play"),
        ]
        try await withPipeline { fixture in
            for (change, cause, cure) in cases {
                let found = try await told(fixture.android(change).enroll().call(get("/a")), on: "/**", fixture)
                #expect(found.cause == "tier_insufficient " + cause && found.cure.contains(cure))
                #expect(found.cure.contains("boot_key") == (cause == "boot"))
            }
            try await fixture.reload {
                $0.top =
                    "tiers: [{name: strong, android: {sdk_version: ['>= 33']}}, {name: standard, android: any}, {name: low, apple: any}]"
            }
            let silent = try await told(fixture.android().enroll().call(get("/strong/a")), on: "/strong/**", fixture)
            #expect(silent.cause == "tier_insufficient sdk_version unreported" && silent.cure.contains("do not report"))
        }
    }

    @Test func aLeakedKeyDoesNotLookLikeABrokenKeystore() async throws {
        try await withPipeline { fixture in
            let earlier = try await fixture.android().enroll()
            fixture.mock.with { $0.revokedSerials = [simulation.teeBatch.certificate.serialNumber] }
            fixture.clock.advance(.hours(1))
            try await fixture.catchUp()
            let later = try await fixture.android().enroll()
            // Leaving the chain out afterwards hides nothing.
            later.android.sendsChain = false
            for app in [earlier, try await later.enroll()] {
                try await app.renew()
                let found = try await told(app.call(get("/a")), on: "/**", fixture)
                #expect(found.cause == "tier_insufficient key chain_revoked" && found.cure.contains("no exception"))
                #expect(try await fixture.details(of: app)["chain_revoked"].bool == true)
            }
            let honest = try await fixture.android { $0.sendsChain = false }.enroll()
            #expect(try await fixture.details(of: honest)["chain_revoked"] == .null)
        }
    }

    @Test func otherReasonsHaveAdviceOfTheirOwn() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll()
            let stranger = try fixture.debug()
            stranger.device.defect = .wrongKey
            let bare = try fixture.android { ($0.sendsChain, $0.tokens) = (false, .none) }
            let cases: [(Request, route: String, cure: String)] = try await [
                (stranger.enrolment(), "/attest/v1/enroll", "not in the policy"),
                (bare.enrolment(), "/attest/v1/enroll", "without Google's services"),
                (fixture.android { $0.defect = .resigned }.enrolment(), "/attest/v1/enroll", "app signing key"),
                (get("/a", ("X-Attest-Token", "junk")), "/**", "Not a token"),
                (app.sign(get("/a"), claims: .of(["htm": "POST"])), "/**", "method changes"),
                (app.sign(get("/a", ("X-HTTP-Method-Override", "PUT"))), "/**", "`method_override`"),
            ]
            for (request, route, cure) in cases {
                #expect(try await told(fixture.client.send(request), on: route, fixture).cure.contains(cure), "\(cure)")
            }
        }
    }

    @Test func aNoisyInstallIsOneRowAndHidesNoOther() async throws {
        try await withPipeline {
            $0.store = .redis
            $0.top = "log: {access: none}"
        } test: { fixture in
            let (noisy, quiet) = try await (fixture.debug().enroll(), fixture.debug().enroll())
            let request = try await noisy.sign(get("/token/a"), .token)
            for _ in 0..<600 { _ = try await fixture.client.send(request) }
            _ = try await fixture.client(at: "203.0.113.9").send(quiet.sign(get("/token/a"), .token))
            try await fixture.catchUp()
            try await fixture.addGateway()
            let groups = try await fixture.admin("GET", "/api/refusals", replica: 1).json["groups"].array ?? []
            #expect(groups.map { $0["install"].string } == [quiet.installID, noisy.installID])
            #expect(groups.map { $0["addresses"].strings } == [["203.0.113.9"], ["127.0.0.1"]])
            #expect(groups.map { $0["count"].int } == [1, 501])
        }
    }
}
