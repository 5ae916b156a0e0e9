import TestSupport
import Testing

/// Live traffic, the candidate and `explain` share one judge, so they cannot differ.
struct AgreementTests {
    private func randomRoutes(_ random: inout Seeded) -> String {
        (0..<6).map { number in
            let proof = ["none", "token", "dpop", "signed", "attested"].randomElement(using: &random)!
            var keys = ["path: /r\(number)", "proof: \(proof)"]
            guard proof != "none" else { return "- {\(keys.joined(separator: ", "))}" }
            keys.append("tier: " + ["strong", "standard", "low", "debug", "unproven"].randomElement(using: &random)!)
            keys.append("mode: " + ["enforce", "observe", "50%"].randomElement(using: &random)!)
            let optional = [
                Bool.random(using: &random) ? "step_up: true" : "step_up: any", "apps: [other]",
                "max_attestation_age: 1h", "on_outage: forward", "rate_limit: 3/m",
            ]
            keys += optional.filter { _ in Int.random(in: 0..<4, using: &random) == 0 }
            return "- {\(keys.joined(separator: ", "))}"
        }.joined(separator: "\n") + "\n- {path: /**, proof: dpop, tier: debug}"
    }

    /// What enforcing does, or would do, once the app has renewed.
    private func live(_ app: SimulatedApp, at path: String, _ fixture: GatewayFixture) async throws -> String {
        let route = try fixture.runtimes[0].configuration.policy.routes.match(get(path).head).route
        guard !route.isPublic else { return try await fixture.outcome(get(path)) }
        do { try await app.renew() } catch let refused as SimulatedApp.Refused { return refused.description }
        let response = try await app.call(get(path), SimulatedApp.Level(rawValue: route.requirements.proof.rawValue)!)
        return response.seen("x-attest-reason") ?? response.outcome
    }

    @Test(arguments: 1...6) func liveAnIdenticalCandidateAndExplainAgree(seed: UInt64) async throws {
        var random = Seeded(seed)
        let other = "apps:\n  other: {apple: {app_ids: [\(Simulation.appID).other]}}\n"
        try await withPipeline {
            $0.routes = randomRoutes(&random)
            $0.unattested = true
            $0.edit = { $0.replacing("apps:\n", with: other) }
        } test: { fixture in
            let fleet = try [
                fixture.iPhone(), fixture.iPhone { $0.category = 2 }, fixture.iPhone { $0.isProduction = false },
                fixture.iPhone { $0.appID = Simulation.appID + ".other" }, fixture.android(),
                fixture.android { $0.root() }, fixture.android { $0.tokens = .none }, fixture.debug(),
                fixture.unattested(),
            ]
            for app in fleet { try await app.enroll() }
            fixture.clock.advance(.hours(Int.random(in: 0...2, using: &random)))
            for app in fleet where Bool.random(using: &random) {
                try await app.renew()
                _ = try await app.call(get("/login", ("X-Sample-User", "ann"), ("X-Sample-Step-Up", "600")), .dpop)
            }
            _ = try await fixture.admin("POST", "/api/installs/\(fleet[Int(seed) % 3].installID)/revoke")
            if seed.isMultiple(of: 2) {
                fixture.mock.with { $0.revokedSerials = [simulation.teeBatch.certificate.serialNumber] }
                fixture.clock.advance(.hours(1))
            }
            try await fixture.catchUp()
            if seed.isMultiple(of: 3) {
                fixture.setup.routes = fixture.setup.routes.replacing("[other]", with: "[shop]")
                fixture.setup.edit = { $0 }
            }
            try await fixture.reload(candidate: fixture.setup)

            var seen: Set<String> = []
            for path in (0..<6).map({ "/r\($0)" }) {
                // Evidence would give the phone with a chain alone a verdict, which no stored install foretells.
                for app in fleet
                where app.device.evidenceMember != nil || app === fleet[7]
                    || !fixture.setup.routes.contains("\(path), proof: attested")
                {
                    let explained = try await fixture.explanation(of: app, at: path)
                    #expect(try await live(app, at: path, fixture) == explained, "\(path)\n\(fixture.setup.routes)")
                    seen.insert(explained)
                }
            }
            // The candidate also meets what `explain` takes for granted: weak and missing proofs, rates, outages.
            for turn in 0..<120 {
                if turn == 80 { fixture.mock.with { $0.outages[.decode] = .status(503) } }
                let request = get("/r\(Int.random(in: 0..<6, using: &random))")
                let level = SimulatedApp.Level.allCases.randomElement(using: &random)!
                _ = try await fleet.randomElement(using: &random)!.call(request, level)
            }
            try await eventually("the comparisons") {
                try await fixture.series(.candidateRequests).reduce(0) { $0 + $1["value"].int! } >= 130
            }
            #expect(try await fixture.series(.candidateDifferences) == [] && seen.count >= 3)
        }
    }

    @Test func anIdenticalCandidateAgreesOnABodyThatIsTooSlow() async throws {
        try await withGateway {
            $0.routes = "- {path: /**, mode: observe}"
            $0.limits = "body_timeout: 50ms"
        } test: { fixture in
            try await fixture.reload(candidate: fixture.setup)
            let signed = try await fixture.iPhone().enroll().sign(Request("POST", "/a", body: [1, 2]))
            let head =
                "POST /a HTTP/1.1\r\nHost: \(fixture.gateway.endpoint)\r\nContent-Length: 2\r\n"
                + signed.head.headers.pairs.map { "\($0): \($1)\r\n" }.joined()
            #expect(try await Wire.exchange(head + "\r\n", with: fixture.gateway.endpoint).contains("request_timeout"))
            try await eventually("the comparison") { try await !fixture.series(.candidateRequests).isEmpty }
            #expect(try await fixture.series(.candidateDifferences) == [])
        }
    }
}
