import TestSupport
import Testing

struct ExternalAccountTests {
    private static let audience = "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/p/providers/k"
    private static let play = "https://www.googleapis.com/auth/playintegrity"

    /// A platform that hands out subject tokens, Google's exchange, and its impersonation, which last ten minutes.
    private struct Federation: Sendable {
        let fixture: GatewayFixture
        let exchanges = Collected<RequestHead>()

        func answer(_ exchange: any Exchange) async throws {
            let body = try await exchange.readBody(limit: 1 << 20, until: .never)
            await exchange.send(try await reply(to: exchange.request, body))
        }

        private func reply(to request: RequestHead, _ body: Bytes) async throws -> Response {
            if request.path.text == "/subject" {
                return Response(status: request.headers["metadata"] == nil ? 400 : 200, json: .of(["jwt": "a+b"]))
            }
            if request.path.text == "/impersonate" {
                guard request.headers["authorization"]?.text == "Bearer federated",
                    try JSON(parsing: body) == .of(["scope": [play], "lifetime": "3600s"])
                else { return Response(status: 403) }
                let expires = fixture.clock.now + .minutes(10)
                return Response(json: .of(["accessToken": try await accessToken(), "expireTime": expires]))
            }
            let form = RequestHead(method: "GET", target: "/?".slice + body)
            exchanges.add(form)
            guard let subject = form.query("subject_token"), !subject.hasPrefix("ended") else {
                let why = "\(form.query("subject_token") ?? "") is stale"
                return Response(status: 400, json: .of(["error": "invalid_grant", "error_description": why]))
            }
            let token = form.query("scope") == play ? try await accessToken() : "federated"
            return Response(json: .of(["access_token": token, "expires_in": 600]))
        }

        /// One that the mock of Play Integrity takes.
        private func accessToken() async throws -> String {
            let headers = Headers([("Metadata-Flavor", "Google")])
            let exchange = MemoryExchange(
                RequestHead(method: "GET", target: "/token".slice, headers: headers), body: [])
            try await fixture.mock.answer(exchange, on: Loops.peers)
            return try exchange.response().json["access_token"].string ?? ""
        }

        func adopt(impersonating: Bool = false, source: (String) throws -> JSON) async throws {
            let origin = "http://\(try await fixture.serve { try await answer($0) }.endpoint)"
            let file = JSON.of([
                "type": "external_account", "audience": audience, "token_url": origin + "/exchange",
                "subject_token_type": "urn:ietf:params:oauth:token-type:jwt", "credential_source": try source(origin),
                "service_account_impersonation_url": impersonating ? origin + "/impersonate" : nil,
            ])
            try fixture.scratch.write("google.json", file.encoded)
            try await fixture.reload()
        }
    }

    @Test(arguments: [false, true]) func aFilesTokenIsExchangedAndReadAnew(impersonating: Bool) async throws {
        try await withGateway { fixture in
            let google = Federation(fixture: fixture)
            let path = try fixture.scratch.write("subject", "first\n")
            try await google.adopt(impersonating: impersonating) { _ in .of(["file": path]) }
            for _ in 0..<2 { #expect(try await fixture.android().enroll().tier == "strong") }
            try fixture.scratch.write("subject", "second")
            fixture.clock.advance(.minutes(7))
            #expect(try await fixture.android().enroll().tier == "strong")

            #expect(google.exchanges.items.map { $0.query("subject_token") } == ["first", "second"])
            let names = ["grant_type", "audience", "scope", "subject_token_type", "requested_token_type"]
            let expected = [
                "urn:ietf:params:oauth:grant-type:token-exchange", Self.audience,
                impersonating ? "https://www.googleapis.com/auth/cloud-platform" : Self.play,
                "urn:ietf:params:oauth:token-type:jwt", "urn:ietf:params:oauth:token-type:access_token",
            ]
            #expect(names.compactMap { google.exchanges.items.first?.query($0) } == expected)
        }
    }

    @Test func aTokenCanComeFromAURLAsJSON() async throws {
        try await withGateway { fixture in
            let google = Federation(fixture: fixture)
            try await google.adopt {
                .of([
                    "url": $0 + "/subject", "headers": ["Metadata": "True"],
                    "format": ["type": "json", "subject_token_field_name": "jwt"],
                ])
            }
            #expect(try await fixture.android().enroll().tier == "strong")
            #expect(google.exchanges.items.map { $0.query("subject_token") } == ["a+b"])
        }
    }

    @Test(arguments: [(nil, "No such file"), ("\n", "is empty"), ("ended-hunter2", "invalid_grant: (the token) is")])
    func aBadSubjectTokenIsAnOutageThatIsExplained(content: String?, told: String) async throws {
        try await withGateway { fixture in
            if let content { try fixture.scratch.write("subject", content) }
            try await Federation(fixture: fixture).adopt { _ in .of(["file": fixture.scratch.path + "/subject"]) }
            let line = try await fixture.logLine(
                of: fixture.client.send(fixture.android { $0.sendsChain = false }.enrolment()))
            #expect([line["code"].string, line["reason"].string] == ["vendor_unavailable", "oauth"])
            #expect(line["detail"].string?.contains(told) == true && !fixture.logText.contains("hunter2"), "\(line)")
            try fixture.scratch.write("subject", "good")
            #expect(try await fixture.android().enroll().tier == "strong")
        }
    }

    @Test(arguments: ["executable", "environment_id", "certificate", "credential_source"])
    func otherSourcesAreRefusedByName(name: String) async throws {
        try await withGateway { fixture in
            let error = await #expect(throws: PolicyError.self) {
                try await Federation(fixture: fixture).adopt { _ in .object([JSON.Member(name, "x".json)]) }
            }
            #expect(error?.description.contains("`\(name)`") == true)
        }
    }
}
