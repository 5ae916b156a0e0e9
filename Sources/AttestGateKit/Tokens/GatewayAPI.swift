/// The gateway's own endpoints.
struct GatewayAPI: Sendable {
    private static let timeout: TimeInterval = 20

    let configuration: AttestGateConfiguration
    let platform: AttestGatePlatform
    let bucket: Int?

    static func request(to base: URL, _ path: String, _ body: [String: Any]) throws -> URLRequest {
        var request = URLRequest(url: base.appendingPathComponent(path), timeoutInterval: timeout)
        request.httpMethod = "POST"
        request.httpBody = try Data(json: body)
        return request.adding(["Content-Type": "application/json"])
    }

    func challenge(for purpose: String) async throws -> String { try await challengeAndOffer(for: purpose).challenge }

    /// The offer is the name by which the app may enrol without evidence.
    func challengeAndOffer(for purpose: String) async throws -> (challenge: String, offer: String?) {
        var body: [String: Any] = ["purpose": purpose]
        if let bucket {
            body["app"] = configuration.bundleID
            body["platform"] = "apple"
            body["bucket"] = bucket
        }
        let answer = try await post("attest/v1/challenge", body)
        guard let challenge = answer["challenge"] as? String else { throw URLError(.badServerResponse) }
        return (challenge, answer["unattested"] as? String)
    }

    /// Asks `enroll` or `session` for a token.
    func token(from endpoint: String, _ body: [String: String], challenge: String, signer: Signer) async throws -> (
        token: Token, seal: Seal?
    ) {
        var claims: [String: Any] = ["nonce": challenge]
        claims["app_version"] = configuration.appVersion
        claims["device_token"] = await deviceToken()
        let sealRequest = SealRequest(platform)
        claims["epk"] = sealRequest?.jwk
        let path = "attest/v1/" + endpoint
        let askedAt = platform.time.now
        let proof = try signer.proof(
            method: "POST", url: configuration.gateway.appendingPathComponent(path), claims: claims, at: askedAt.date)
        var members: [String: Any] = body
        members["device"] = platform.statedDevice.map {
            ["manufacturer": $0.manufacturer, "model": $0.model, "os_version": $0.osVersion]
        }
        let answer = try await post(path, members, headers: ["X-Attest-DPoP": proof])
        guard let text = answer["access_token"] as? String, let life = answer["expires_in"] as? Int, life > 0 else {
            throw URLError(.badServerResponse)
        }
        let token = Token(
            text: text, tier: answer["tier"] as? String, life: TimeInterval(life), askedAt: askedAt,
            keyThumbprint: signer.thumbprint, appVersion: configuration.appVersion)
        return (token, sealRequest?.open(answer["seal"]))
    }

    /// The gateway manages without one, so it is not worth a failure or a long wait.
    private func deviceToken() async -> String? {
        guard configuration.sendsDeviceToken, configuration.credential == nil else { return nil }
        return try? await platform.time.withTimeout(1) { try await platform.appAttest.deviceToken() }?
            .base64EncodedString()
    }

    /// Anything but an answer or a refusal, such as a captive portal's page, counts as a network failure.
    func post(_ path: String, _ body: [String: Any], headers: [String: String] = [:]) async throws -> [String: Any] {
        let request = try Self.request(to: configuration.gateway, path, body).adding(headers)
        let reply: (data: Data, response: HTTPURLResponse)
        // The request's own timeout is an idle timeout, and the app's session may wait for connectivity without end.
        do {
            reply = try await platform.time.withTimeout(Self.timeout) { try await platform.http.send(request) }
        } catch AttestGateError.timedOut {
            throw URLError(.timedOut)
        }
        if let refusal = AttestGateRefusal(reply.response, body: reply.data) { throw refusal }
        guard reply.response.statusCode == 200, case let answer = reply.data.jsonObject, !answer.isEmpty else {
            throw URLError(.badServerResponse)
        }
        return answer
    }
}
