import HTTP
import Net
import Primitives
import Synchronization

/// Apple's fraud service and DeviceCheck, Google's token, decode, recall, status and metadata services, and Turnstile.
/// `/device/chain` and `/device/verdict` stand in for a Keystore and Play services, for clients in other languages.
/// They check credentials as the real ones are documented to.
package final class MockVendors: Sendable {
    package enum Service: Sendable {
        case token, decode, status, fraud, device, keys, widget, siteverify, deviceCheck, recall
    }

    package enum Fault: Sendable {
        case status(Int)
        case empty, garbage
        /// A status with these words.
        case words(Int, String)
        /// Says nothing for half a minute.
        case silence
        /// Answers as usual, after this long.
        case delay(TimeSpan)
    }

    package struct State: Sendable {
        /// Each is used once, in order, before `outages` is looked at.
        package var faults: [Service: [Fault]] = [:]
        package var outages: [Service: Fault] = [:]
        package var revokedSerials: [String] = []
        package var statusMaxAge: Int = 3600
        /// What `/jwks` serves, for ten minutes' keeping.
        package var keySet: JSON = .null
        /// How far the token service's clock is from the others'.
        package var tokenClockOffset: TimeSpan = .zero
        /// By key ID; any other key has 1.
        package var riskMetrics: [Bytes: Int] = [:]
        package fileprivate(set) var calls: [Service: Int] = [:]
        /// How often each key's receipt was refreshed, for the first 100,000 keys.
        package fileprivate(set) var refreshes: [Bytes: Int] = [:]
        fileprivate var decoded: BoundedCache<Bytes, Bool> = BoundedCache(capacity: 100_000)
    }

    package let devices: MockDeviceMemory = MockDeviceMemory()
    private let state: Mutex<State> = Mutex(State())
    private let simulation: Simulation
    private let turnstile: MockTurnstile
    private let clock: WallClock

    package init(_ simulation: Simulation, clock: @escaping WallClock = { .now }) {
        self.simulation = simulation
        turnstile = MockTurnstile(simulation, clock: clock)
        self.clock = clock
    }

    package func with<Value: Sendable>(_ body: (inout State) -> Value) -> Value { state.withLock { body(&$0) } }

    package func serve(on loop: EventLoop, at endpoint: HostPort = .anyLoopbackPort) async throws -> HTTPServer {
        try await HTTPServer.local(on: loop, at: endpoint) { try await self.answer($0, on: loop) }
    }

    package func answer(_ exchange: any Exchange, on loop: EventLoop) async throws {
        let request = exchange.request
        let body = try await exchange.readBody(limit: 1 << 20, until: loop.now + .seconds(10))
        guard let service = Self.service(at: request.path.text) else {
            return await exchange.send(Response(status: 404))
        }
        let fault = with { state in
            state.calls[service, default: 0] += 1
            return state.faults[service]?.isEmpty == false
                ? state.faults[service]?.removeFirst() : state.outages[service]
        }
        switch fault {

        case .status(let status): await exchange.send(Self.error(status))
        case .words(let status, let text):
            await exchange.send(Response(status: status, type: "text/plain", body: text.bytes))
        case .empty: await exchange.send(Response(status: 200))
        case .garbage: await exchange.send(Response(type: "text/html", body: "<html>QUJD</html>".bytes))
        case .silence: await loop.sleep(.seconds(30))
        case .delay(let span):
            await loop.sleep(span)
            fallthrough
        case nil: await exchange.send((try? answer(service, request, body)) ?? Self.error(400))
        }
    }

    private static func service(at path: String) -> Service? {
        switch path {
        case "/status": .status
        case "/jwks": .keys
        case "/v1/attestationData": .fraud
        case "/v1/query_two_bits", "/v1/update_two_bits", "/v1/validate_device_token": .deviceCheck
        case _ where path.hasSuffix("/deviceRecall:write"): .recall
        case "/device/chain", "/device/verdict": .device
        case "/turnstile/api.js", "/turnstile/token": .widget
        case "/siteverify": .siteverify
        case _ where path.hasSuffix("/token"): .token
        case _ where path.hasSuffix(":decodeIntegrityToken"): .decode
        default: nil
        }
    }

    private static func error(_ status: Int) -> Response {
        let names = [
            400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 429: "RESOURCE_EXHAUSTED",
        ]
        return Response(status: status, json: .of(["error": JSON.of(["code": status, "status": names[status]])]))
    }

    private func answer(_ service: Service, _ request: RequestHead, _ body: Bytes) throws -> Response {
        switch service {
        case .token: return try issueAccessToken(request, body)
        case .decode: return try decode(request, body)
        case .fraud: return try refresh(request, body)
        case .deviceCheck:
            let authorization = request.headers["authorization"] ?? []
            guard authorization.starts(withText: "Bearer "), try isFromDeveloper(authorization.dropFirst(7)) else {
                return Self.error(401)
            }
            return devices.answerDeviceCheck(path: request.path.text, try JSON(parsing: body), at: clock())
        case .recall:
            guard hasAccessToken(request) else { return Self.error(401) }
            let json = try JSON(parsing: body)
            try devices.writeRecall(json["newValues"], by: open(tokenIn: json).verdict)
            return Response(json: .object([]))
        case .widget: return turnstile.answerWidget(request)
        case .siteverify: return turnstile.verify(body, spend: isFirstUse)
        case .keys:
            var response = Response(json: with(\.keySet))
            response.headers.add("Cache-Control", "max-age=600")
            return response
        case .device:
            let phone = try SimulatedAndroid(simulation, clock: clock)
            if request.query("kind") == "untrusted" { phone.defect = .untrustedRoot }
            if request.query("kind") == "graphene" {
                (phone.bootState, phone.bootKey, phone.labels) = (1, "GrapheneOS".sha256, [])
            }
            let hash = request.query("hash")?.base64Decoded ?? []
            let chain = try request.query("key")?.base64Decoded.map { try phone.chain(challenge: hash, publicKey: $0) }
            return Response(
                type: "text/plain",
                body: try (chain?.map(\.der.base64).joined(separator: "\n") ?? phone.token(hash: hash)).bytes)
        case .status:
            let (serials, maxAge) = with { ($0.revokedSerials, $0.statusMaxAge) }
            var response = Response(
                json: .of(["entries": JSON.object(serials.map { JSON.Member($0, .of(["status": "REVOKED"])) })]))
            response.headers.add("Cache-Control", "public, max-age=\(maxAge)")
            return response
        }
    }

    private func isFirstUse(of token: Bytes) -> Bool {
        with { state in
            defer { state.decoded.insert(true, for: token) }
            return state.decoded.value(for: token) == nil
        }
    }

    private func accessToken(until seconds: Int) -> String {
        "\(seconds)." + String(seconds).hmacSHA256(key: simulation.standardTokenKey).base64URL
    }

    private func issueAccessToken(_ request: RequestHead, _ body: Bytes) throws -> Response {
        if request.method == "GET" {
            guard request.headers["metadata-flavor"]?.text == "Google" else { return Self.error(403) }
        } else {
            let form = RequestHead(method: "GET", target: "/?".slice + body)
            let assertion = try JWS(form.query("assertion") ?? "")
            let claims = try assertion.payload()
            _ = try assertion.header(algorithm: "RS256")
            guard form.query("grant_type") == "urn:ietf:params:oauth:grant-type:jwt-bearer",
                PublicKey.decode(simulation.serviceAccountKey.publicDER)?.verifies(
                    assertion.signature, over: assertion.signingInput) == true,
                claims["aud"].string == "https://oauth2.googleapis.com/token",
                claims["scope"].string == "https://www.googleapis.com/auth/playintegrity",
                claims["iat"].int ?? .max <= (clock() + with(\.tokenClockOffset)).seconds,
                (clock().seconds...clock().seconds + 3660).contains(claims["exp"].int ?? 0)
            else { return Response(status: 400, json: .of(["error": "invalid_grant"])) }
        }
        return Response(
            json: .of([
                "access_token": accessToken(until: clock().seconds + 3600), "expires_in": 3600, "token_type": "Bearer",
            ]))
    }

    private func hasAccessToken(_ request: RequestHead) -> Bool {
        let bearer = request.headers["authorization"]?.dropFirst("Bearer ".count).text ?? ""
        return Int(bearer.prefix { $0 != "." }).map { $0 > clock().seconds && bearer == accessToken(until: $0) } == true
    }

    private func open(tokenIn json: JSON) throws -> (verdict: JSON, tag: Bytes) {
        var token = ByteReader((json["integrityToken"].string ?? json["integrity_token"].string)?.base64Decoded ?? [])
        let iv = Bytes(try token.take(12))
        let tag = Bytes(try token.take(16))
        let opened = AES256.open(Bytes(token.rest), tag: tag, key: simulation.standardTokenKey, iv: iv, header: [])
        return (try JSON(parsing: opened ?? []), tag)
    }

    private func decode(_ request: RequestHead, _ body: Bytes) throws -> Response {
        guard hasAccessToken(request) else { return Self.error(401) }
        var (verdict, tag) = try open(tokenIn: JSON(parsing: body))
        devices.addRecall(to: &verdict)
        // Google does not refuse a token that it has seen; it wipes the verdict.
        if !isFirstUse(of: tag) {
            verdict["deviceIntegrity"] = .object([])
            verdict["appIntegrity"] = .of(["appRecognitionVerdict": "UNEVALUATED"])
        }
        return Response(json: .of(["tokenPayloadExternal": verdict]))
    }

    private func isFromDeveloper(_ jwt: ByteSlice) throws -> Bool {
        guard let token = try? JWS(jwt), (try? token.header())?["kid"].string == Simulation.appleKeyID,
            simulation.appleAuthKey.p256.flatMap(P256Verifier.init).map(token.isSigned) == true
        else { return false }
        let claims = try token.payload()
        return claims["iss"].string == Simulation.teamID && claims["iat"].int ?? 0 > clock().seconds - 3600
    }

    private func refresh(_ request: RequestHead, _ body: Bytes) throws -> Response {
        guard try isFromDeveloper(request.headers["authorization"] ?? []) else { return Self.error(401) }
        var receipt = try SimulatedReceipt(body.base64Decoded ?? [])
        if receipt.riskMetric != nil, clock() < receipt.created + .days(1) { return Response(status: 304) }
        let keyID = try Certificate(der: receipt.leaf).p256Key?.point.sha256 ?? []
        receipt.riskMetric = with { state in
            if state.refreshes.count < 100_000 { state.refreshes[keyID, default: 0] += 1 }
            return state.riskMetrics[keyID] ?? 1
        }
        // Apple returns the hash as damaged text.
        receipt.created = clock()
        receipt.clientHash = receipt.clientHash.text.bytes
        return Response(
            type: "base64", body: try receipt.signed(by: simulation.receiptSigner, in: simulation).base64.bytes)
    }
}
