import TestSupport
import Testing

private func request(_ line: String, _ headers: String = "", body: String = "") -> String {
    "\(line) HTTP/1.1\r\nHost: a\r\n\(headers)\r\n\(body)"
}

struct ProxyTests {
    /// Puts a server of the test's own behind the gateway.
    private func stand(
        _ fixture: GatewayFixture, options: String = "",
        _ answer: @escaping @Sendable (any Exchange) async throws -> Void
    ) async throws -> HTTPServer {
        let server = try await fixture.serve(answer)
        try await fixture.reload { $0.upstream = "{url: 'http://\(server.endpoint)', \(options)}" }
        return server
    }

    @Test(arguments: [(false, false), (true, false), (false, true), (true, true)]) func bodiesArriveByteForByte(
        frontIsHTTP2: Bool, backIsHTTP2: Bool
    ) async throws {
        try await withGateway { fixture in
            let server = try await stand(fixture, options: "http2: \(backIsHTTP2)") { exchange in
                let body = try await exchange.readBody(limit: 1 << 24, until: .never)
                exchange.begin(ResponseHead(status: 200))
                exchange.write(body[...])
                exchange.end(trailers: nil)
                try await exchange.flush()
            }
            let app = try await fixture.iPhone().enroll()
            app.client = try await fixture.connect(to: fixture.gateway.endpoint, http2: frontIsHTTP2)
            for size in [0, 1, 65536, 65537, 1 << 20, 5_000_000] {
                let body = Bytes.random(size)
                #expect(
                    try await app.call(Request("POST", "/dpop/a", body: body), size > 1 << 20 ? .dpop : .signed).body
                        == body)
            }
            #expect(server.openConnections == 1)
        }
    }

    @Test(arguments: [
        request("POST /public/a", "Content-Length: 4\r\nTransfer-Encoding: chunked\r\n", body: "0\r\n\r\n"),
        request("POST /public/a", "Content-Length: 1\r\nContent-Length: 2\r\n", body: "ab"),
        request("POST /public/a", "Transfer-Encoding: chunked\r\n", body: "1\r\nab\r\n0\r\n\r\n"),
        request("GET /public/a#b"), request("GET /public/a", "A: b\nC: d\r\n"), "\u{16}\u{3}\u{1}\n",
    ])
    func badFramingGets400AndAClosedConnectionAndReachesNoUpstream(text: String) async throws {
        try await withGateway { fixture in
            let server = try await stand(fixture) { await $0.send(Response(status: 200)) }
            let reply = try await Wire.exchange(text + request("GET /public/next"), with: fixture.gateway.endpoint)
            #expect(
                reply.hasPrefix("HTTP/1.1 400") && reply.contains("request_malformed")
                    && !reply.contains("HTTP/1.1 200") && server.openConnections == 0)
        }
    }

    @Test(arguments: [["5\r\nhelloXX\r\n0\r\n\r\n"], ["0\r\nabcdefgh", "\r\n\r\n"]])
    func nothingIsReadAfterABodysFramingHasFailed(pieces: [String]) async throws {
        try await withGateway { fixture in
            let wire = try await Wire(to: fixture.gateway.endpoint)
            try await wire.send(
                request("POST /attest/v1/enroll", "Transfer-Encoding: chunked\r\n") + pieces.dropLast().joined())
            try await eventually("the first part to be read") {
                try await fixture.series(.inFlight).first?["value"].int == 1
            }
            try await wire.send(pieces.last! + request("GET /public/smuggled"))
            #expect(try await wire.read().hasPrefix("HTTP/1.1 400") && fixture.arrivals.items.isEmpty)
            await wire.close()
        }
    }

    @Test func pipelinedRequestsOldClientsAndOtherUpgradesAreServedPlainly() async throws {
        try await withGateway { fixture async throws in
            let text =
                request("POST /a", "Content-Length: 3\r\n", body: "abc")
                + request(
                    "GET /public/1", "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AA\r\n")
                + "GET /public/2 HTTP/1.0\r\n\r\n"
            #expect(
                try await Wire.exchange(text, with: fixture.gateway.endpoint).split(separator: "HTTP/1.1 ").map {
                    $0.prefix(3)
                } == ["403", "200", "200"])
            #expect(
                fixture.arrivals.items.map { $0.head.headers["upgrade"] } == [nil, nil]
                    && fixture.arrivals.items[1].head.host.text == "\(fixture.api)")
        }
    }

    @Test func continueIsSentOnlyOnceTheRequestMayGoOn() async throws {
        try await withGateway { fixture in
            let app = try await fixture.iPhone().enroll()
            let expect = "Expect: 100-continue\r\nContent-Length: 2\r\nConnection: close\r\n"
            #expect(
                try await Wire.exchange(request("PUT /a", expect), with: fixture.gateway.endpoint).hasPrefix(
                    "HTTP/1.1 403")
            )
            app.origin = "http://a"
            let signed = try await app.sign(Request("PUT", "/a", body: "hi".bytes)).head.headers.pairs.map {
                "\($0): \($1)\r\n"
            }.joined()
            for head in [request("PUT /public/a", expect), request("PUT /a", expect + signed)] {
                let wire = try await Wire(to: fixture.gateway.endpoint)
                try await wire.send(head)
                #expect(try await wire.read(until: "\r\n\r\n").hasPrefix("HTTP/1.1 100"))
                try await wire.send("hi")
                #expect(try await wire.read().hasPrefix("HTTP/1.1 200"))
                await wire.close()
            }
        }
    }

    @Test func eventsFlowAsTheyComeWithTrailersAndEndAtARevocation() async throws {
        try await withGateway { fixture in
            _ = try await stand(fixture) { exchange in
                // Says that the body is still being read while the response goes out.
                exchange.onHangUp = {}
                exchange.begin(ResponseHead(status: 200))
                var last: Headers?
                while case let part = try exchange.poll() {
                    if case .end(let trailers) = part { last = trailers }
                    if case .end = part { break }
                    if case .data(let bytes) = part {
                        exchange.write(bytes)
                    } else {
                        _ = try await exchange.awaitBody(until: .never)
                    }
                    try await exchange.flush()
                }
                exchange.end(trailers: last)
                try await exchange.flush()
            }
            let app = try await fixture.iPhone().enroll()
            for isRevoked in [false, true] {
                let wire = try await Wire(to: fixture.gateway.endpoint)
                try await wire.send(
                    request("POST /token/a", "Transfer-Encoding: chunked\r\nX-Attest-Token: \(app.token)\r\n"))
                for word in ["one", "two"] {
                    try await wire.send("3\r\n\(word)\r\n")
                    _ = try await wire.read(until: word + "\r\n")
                }
                if isRevoked {
                    _ = try await fixture.admin("POST", "/api/installs/\(app.installID)/revoke")
                } else {
                    try await wire.send("0\r\nSum: 1\r\nX-Attest-Tier: x\r\n\r\n")
                }
                #expect(try await wire.read() == (isRevoked ? "" : "0\r\nSum: 1\r\n\r\n"))
                await wire.close()
            }
        }
    }

    @Test func anUpstreamMayAnswerBeforeTheUploadEnds() async throws {
        try await withGateway { fixture in
            _ = try await stand(fixture) { await $0.send(Response(status: 413)) }
            #expect(
                try await Wire.exchange(
                    request("POST /public/a", "Content-Length: 9999999\r\n", body: "start"),
                    with: fixture.gateway.endpoint
                ).hasPrefix("HTTP/1.1 413"))
            #expect(try await fixture.client.send(Request("POST", "/public/a", body: .random(8 << 20))).status == 413)
        }
    }

    @Test func onlyAnIdempotentOrUnsentRequestIsSentAgain() async throws {
        try await withGateway { fixture in
            let seen = Collected<String>()
            // One for each method, since a reload remembers which address is broken.
            func broken() async throws -> Int {
                try await fixture.serve { exchange in
                    seen.add(exchange.request.method)
                    exchange.abort()
                }.endpoint.port
            }
            var outcomes: [String: Set<String>] = [:]
            for (method, other) in try await [
                ("GET", broken()), ("PUT", broken()), ("POST", broken()), ("PATCH", freePort()),
            ] {
                try await fixture.reload { $0.upstream = "['http://127.0.0.1:\(other)', 'http://\(fixture.api)']" }
                for _ in 0..<4 {
                    outcomes[method, default: []].insert(
                        try await fixture.outcome(Request(method, "/public/a", body: [1])))
                }
            }
            #expect(
                outcomes == [
                    "GET": ["200"], "PUT": ["200"], "POST": ["200", "upstream_unavailable"], "PATCH": ["200"],
                ])
            #expect(seen.items.count { $0 == "POST" } + fixture.arrivals.items.count { $0.head.method == "POST" } == 4)
        }
    }

    @Test func theLeastBusyHealthyAddressIsChosen() async throws {
        try await withGateway { fixture in
            let seen = Collected<String>()
            let checks = Collected<Bool>()
            let stuck = try await fixture.serve { exchange in
                guard exchange.request.target.text != "/health" else {
                    return await exchange.send(Response(status: 200))
                }
                seen.add("stuck")
                await Loops.peers.sleep(.seconds(20))
            }
            let sick = try await fixture.serve { exchange in
                if exchange.request.target.text == "/health" { checks.add(true) } else { seen.add("sick") }
                await exchange.send(Response(status: 500))
            }
            let urls = [stuck.endpoint, sick.endpoint, fixture.api].map { "'http://\($0)'" }.joined(separator: ", ")
            try await fixture.reload { $0.upstream = "{url: [\(urls)], health_check: {path: /health, interval: 1s}}" }
            try await eventually("the health checks") {
                try await fixture.series(.upstreamsUp).first?["value"].int == 2 && checks.items.count >= 2
            }
            let client = try await fixture.connect(to: fixture.gateway.endpoint, http2: true)
            for _ in 0..<10 {
                let done = Collected<Bool>()
                let before = seen.items.count
                Task { done.add((try? await client.send(get("/public/a"))) != nil) }
                try await eventually("an address to take it") { !done.items.isEmpty || seen.items.count > before }
            }
            #expect(seen.items == ["stuck"])
        }
    }

    @Test func namesAreResolvedAgainAndOldConnectionsRetired() async throws {
        try await withGateway { fixture in
            let loop = Loops.peers
            let answers = Collected<String>()
            let other = try await HTTPServer.local(on: loop, at: HostPort(host: "127.0.0.2", port: fixture.api.port)) {
                await $0.send(Response(status: 201))
            }
            var draft = UpstreamSettings(addresses: [HTTPURL("http://api.test:\(fixture.api.port)")!])
            draft.resolveEvery = .milliseconds(20)
            draft.maximumAge = .milliseconds(50)
            draft.idleTimeout = .hours(1)
            let settings = draft
            try await loop.run {
                let upstream = Upstream(settings, on: loop) { _, _ in [IPAddress(answers.items.last ?? "127.0.0.1")!] }
                #expect(try await upstream.fetch(get("/").head).status == 200)
                answers.add("127.0.0.2")
                try await eventually("the new address") { try await upstream.fetch(get("/").head).status == 201 }
                try await eventually("the old connection to close") { other.openConnections == 0 }
                upstream.retire()
            }
            await other.shutDown()
        }
    }

    @Test func prefixesHostsAndTimeoutsAreTheRoutes() async throws {
        try await withGateway {
            $0.routes =
                "- {path: /v1/**, proof: none, strip_prefix: /v1, add_prefix: /api}\n- {path: /old/**, proof: none, strip_prefix: /old, timeout: 50ms}"
        } test: { fixture in
            try await fixture.reload { $0.upstream = "{url: 'http://localhost:\(fixture.api.port)', host: inner.test}" }
            for (sent, seen) in [
                ("/v1/a%2Fb?c", "/api/a%2Fb?c"), ("/v1", "/api"), ("/old?x", "/?x"), ("/old//x/y", "/x/y"),
            ] {
                let response = try await fixture.client.send(get(sent))
                #expect(response.json["target"].string == seen && response.seen("host") == "inner.test")
            }
            _ = try await stand(fixture) { _ in await Loops.peers.sleep(.seconds(20)) }
            #expect(try await fixture.outcome(get("/old/a")) == "upstream_timeout")
            try await fixture.reload { $0.upstream = "'http://127.0.0.1:\(try freePort())'" }
            #expect(try await fixture.outcome(get("/old/a")) == "upstream_unavailable")
        }
    }

    @Test func forwardedAddressesAreBelievedOnlyFromTrustedPeers() async throws {
        try await withGateway {
            $0.top = "trusted_proxies: [127.0.0.1, 10.0.0.0/8]"
        } test: { fixture in
            let headers = [
                ("X-Forwarded-For", "6.6.6.6, 192.0.2.7"), ("X-Forwarded-For", "10.1.1.1"),
                ("X-Forwarded-Proto", "https"), ("X-Forwarded-Uri", "/public/a"),
            ]
            let response = try await fixture.client.send(Request("GET", "/public/a", headers: headers))
            #expect(
                response.seen("x-forwarded-for") == "6.6.6.6, 192.0.2.7, 10.1.1.1, 127.0.0.1"
                    && response.seen("x-forwarded-proto") == "https")
            #expect(
                try await fixture.logLine(of: fixture.client.send(Request("GET", "/a", headers: headers)))["client"]
                    .string
                    == "192.0.2.7")

            try await fixture.reload { $0.top += "\nproxy_protocol: true" }
            let plain = request("GET /public/a", "Connection: close\r\n")
            #expect(
                try await Wire.exchange("PROXY TCP6 2001:db8::7 ::1 1 2\r\n" + plain, with: fixture.gateway.endpoint)
                    .contains("\"x-forwarded-for\":\"2001:db8::7\""))
            #expect(try await Wire.exchange(plain, with: fixture.gateway.endpoint) == "")
            try await fixture.reload { $0.top = "trusted_proxies: [10.0.0.0/8]\nproxy_protocol: true" }
            #expect(
                (try? await Wire.exchange(
                    "PROXY TCP4 10.0.0.1 10.0.0.2 1 2\r\n" + plain, with: fixture.gateway.endpoint))
                    ?? "" == "")
        }
    }

    @Test func certificatesAreChosenBySNIAndReloaded() async throws {
        try await withGateway { fixture in
            func answer(_ name: String, trusting certificates: TestCertificates, http2: Bool = false) async throws
                -> String?
            {
                let tls = try TLSClient(authorityPath: certificates.authorityPath, serverName: name, http2: http2)
                return try? await fixture.connect(to: fixture.gateway.endpoint, tls: tls, http2: http2).send(
                    get("/public/a")
                )
                .seen("x-forwarded-proto")
            }
            let old = try TestCertificates(in: fixture.scratch)
            let new = try TestCertificates(in: fixture.scratch)
            for name in ["a", "b"] { _ = try old.identity(for: name + ".test", file: name) }
            try await fixture.reload {
                $0.top = "tls: [{certificate: a.pem, key: a.key}, {certificate: b.pem, key: b.key}]"
            }
            #expect(
                try await [
                    answer("a.test", trusting: old), answer("b.test", trusting: old, http2: true),
                    answer("c.test", trusting: old),
                ] == ["https", "https", nil])
            _ = try new.identity(for: "b.test", file: "b")
            try await fixture.reload()
            #expect(try await [answer("b.test", trusting: old), answer("b.test", trusting: new)] == [nil, "https"])
        }
    }

    @Test func anUpstreamsCertificateAndNameAreVerified() async throws {
        try await withGateway { fixture in
            let certificates = try TestCertificates(in: fixture.scratch)
            let stranger = try TestCertificates(in: fixture.scratch)
            var settings = ServerSettings()
            settings.tls = try TLSServer(certificates.identity(for: "api.test"))
            let server = try await fixture.serve(settings: settings) { await $0.send(Response(status: 200)) }
            let ca = certificates.authorityPath
            let cases = [
                ("tls: {ca: \(ca), server_name: api.test}", "200"),
                ("http2: true, tls: {ca: \(ca), server_name: api.test}", "200"),
                ("tls: {ca: \(ca)}", "upstream_unavailable"),
                ("tls: {ca: \(stranger.authorityPath), server_name: api.test}", "upstream_unavailable"),
                ("tls: {server_name: api.test}", "upstream_unavailable"),
            ]
            for (options, expected) in cases {
                try await fixture.reload { $0.upstream = "{url: 'https://\(server.endpoint)', \(options)}" }
                #expect(try await fixture.outcome(get("/public/a")) == expected, "\(options)")
            }
        }
    }
}

struct LimitTests {
    @Test func largeAndSlowHeadsAndBodiesAreRefused() async throws {
        try await withGateway {
            $0.limits = "max_header_size: 4KiB, header_timeout: 100ms, body_timeout: 100ms, idle_timeout: 100ms"
        } test: { fixture in
            for http2 in [false, true] {
                let client = try await fixture.connect(to: fixture.gateway.endpoint, http2: http2)
                #expect(
                    try await client.send(get("/public/a", ("Big", String(repeating: "x", count: 4096)))).outcome
                        == "headers_too_large")
                #expect(
                    try await client.send(Request("GET", "/public/a", headers: Array(repeating: ("a", ""), count: 257)))
                        .status == 431)
            }
            for text in [
                "GET /public/a HTTP/1.1\r\nHos", request("POST /attest/v1/enroll", "Content-Length: 9\r\n", body: "{"),
            ] {
                #expect(try await Wire.exchange(text, with: fixture.gateway.endpoint).contains("request_timeout"))
            }
            #expect(try await Wire.exchange("", with: fixture.gateway.endpoint) == "")
        }
    }

    @Test(arguments: ["connections: 1", "requests: 1", "max_signed_body: 1KiB, held_bodies: 1KiB"])
    func overloadIsShedAndThenForgotten(limits: String) async throws {
        try await withGateway {
            $0.limits = limits
        } test: { fixture in
            let hog = try await Wire(to: fixture.gateway.endpoint)
            let body = "{\"purpose\":\"session\"}" + String(repeating: " ", count: 500)
            try await hog.send(
                request("POST /attest/v1/enroll", "Content-Length: 1001\r\n", body: String(repeating: " ", count: 1000))
            )
            let probe = request(
                "POST /attest/v1/challenge", "Connection: close\r\nContent-Length: \(body.count)\r\n", body: body)
            try await eventually("the hog to be seated") {
                try await fixture.series(.heldBytes).first?["value"].int == 1000
            }
            let reply = try await Wire.exchange(probe, with: fixture.gateway.endpoint)
            #expect(reply.hasPrefix("HTTP/1.1 503") && reply.contains("overloaded") && reply.contains("Retry-After"))
            await hog.close()
            try await eventually("room") {
                try await Wire.exchange(probe, with: fixture.gateway.endpoint).hasPrefix("HTTP/1.1 200")
            }
        }
    }

    @Test func aReaderThatTakesNothingIsCut() async throws {
        try await withGateway {
            $0.limits = "send_timeout: 100ms"
        } test: { fixture in
            let ended = Collected<Int>()
            let server = try await fixture.serve { exchange in
                var sent = 0
                defer { ended.add(sent) }
                exchange.begin(ResponseHead(status: 200))
                while sent < 1 << 30 {
                    exchange.write(ByteSlice(repeating: 0, count: 1 << 16))
                    try await exchange.flush()
                    sent += 1 << 16
                }
            }
            try await fixture.reload { $0.upstream = "'http://\(server.endpoint)'" }
            let wire = try await Wire(to: fixture.gateway.endpoint)
            try await wire.send(request("GET /public/a"))
            try await eventually("the upstream to be let go") { !ended.items.isEmpty }
            #expect(ended.items[0] < 64 << 20)
            await wire.close()
        }
    }

    @Test func floodsOfResetsOrContinuationsEndAnHTTP2Connection() async throws {
        func frame(_ type: UInt8, _ flags: UInt8, _ stream: Int, _ payload: Bytes = []) -> Bytes {
            Bytes(bigEndian: UInt64(payload.count), count: 3) + [type, flags]
                + Bytes(bigEndian: UInt64(stream), count: 4) + payload
        }
        let opening = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".bytes + frame(4, 0, 0)
        let head = [0x82, 0x86, 0x84, 1, 1, 97] as Bytes
        try await withGateway { fixture async throws in
            let resets = (0..<1100).flatMap { frame(1, 5, $0 * 2 + 1, head) + frame(3, 0, $0 * 2 + 1, [0, 0, 0, 8]) }
            let bomb =
                head + [0x40, 1, 97, 0x7f, 0xa1, 0x1e] + Bytes(repeating: 97, count: 4000)
                + Bytes(repeating: 0xbe, count: 12000)
            for flood in [
                resets, frame(1, 1, 1, head) + (0..<100).flatMap { _ in frame(9, 0, 1) }, frame(1, 5, 1, bomb),
            ] {
                _ = try await Wire.exchange(opening + flood, with: fixture.gateway.endpoint)
            }
            #expect(try await fixture.outcome(get("/public/a")) == "200")
        }
    }
}

struct ForwardAuthTests {
    private func ask(_ fixture: GatewayFixture, _ index: Int, about request: Request, body: Bytes = []) async throws
        -> Response
    {
        let names = index == 0 ? ["X-Original-Method", "X-Original-URI"] : ["X-Forwarded-Method", "X-Forwarded-Uri"]
        let described = zip(
            names + ["X-Forwarded-Host"],
            [request.head.method, request.head.target.text, "\(fixture.gateway.endpoint)"]
        ).map { (name: $0, value: $1) }
        let question =
            index == 3
            ? request.with("Host", "\(fixture.gateway.endpoint)")
            : Request("GET", "/", headers: request.head.headers.pairs + described, body: body)
        return try await fixture.connect(to: fixture.gateway.decisionEndpoints[index]).send(question)
    }

    @Test func eachDialectJudgesTheRequestThatItDescribes() async throws {
        let listeners = ["nginx", "caddy", "traefik, body: true", "envoy, body: true"].map {
            "{listen: '127.0.0.1:0', dialect: \($0)}"
        }
        try await withGateway {
            $0.top = "forward_auth: [\(listeners.joined(separator: ", "))]"
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            let post = { (path: String) in Request("POST", path, body: [7]) }
            for index in 0..<4 {
                let signed = try await app.sign(post("/dpop/a?b"))
                let allowed = try await ask(fixture, index, about: signed, body: [7])
                #expect(
                    allowed.status == 200 && allowed.headers["x-attest-proof"]?.text == (index < 2 ? "dpop" : "signed")
                        && allowed.headers["x-attest-step-up-user"] == [])
                #expect(try await ask(fixture, index, about: signed, body: [7]).outcome == "proof_replayed")
                #expect(
                    try await ask(fixture, index, about: app.sign(post("/a")), body: [7]).outcome
                        == (index < 2 ? "body_unavailable" : "200"))
                #expect(
                    try await ask(fixture, index, about: get("/public/a", ("X_Attest_Tier", "strong"))).outcome
                        == "request_malformed")
            }
            for header in [("X-Attest-Step-Up-User", "root"), ("X-Original-URL", "/pay"), ("X_Rewrite_URL", "/pay")] {
                #expect(try await ask(fixture, 1, about: get("/public/a", header)).outcome == "request_malformed")
            }
            #expect(
                try await ask(fixture, 0, about: get("/public/a", ("X-Original-URL", "http://a/public/a"))).status
                    == 200)
            let ambiguous = try await ask(fixture, 0, about: get("/public/../a"))
            #expect(ambiguous.status == 403 && ambiguous.headers["x-attest-refusal-status"]?.text == "400")
            #expect(
                try await ask(fixture, 3, about: app.sign(post("/a")).with("x-envoy-auth-partial-body", "true")).outcome
                    == "body_unavailable")
            // A client's own header of another dialect is never read.
            #expect(
                try await ask(fixture, 1, about: get("/a", ("X-Original-URI", "/public/a"))).outcome
                    == "credentials_missing")
            #expect(
                try await ask(fixture, 1, about: get("/a", ("X-Forwarded-Uri", "/public/a"))).outcome
                    == "request_malformed"
                    && fixture.arrivals.items.isEmpty)
        }
    }
}
