/// Headers for requests that the system sends later.
extension AttestGate {
    /// Headers with which the system can send this request later, as in a background transfer. The route must take
    /// grants. Unless `requiresToken` is set, they are `X-Attest-Unavailable` when no grant can be had for now.
    @concurrent public nonisolated func grant(
        for request: URLRequest, bodySHA256: Data? = nil, lifetime: TimeInterval? = nil, uses: Int = 1
    ) async throws -> [String: String] {
        guard configuration.covers(request.url), let url = request.url,
            let origin = url.origin.flatMap(URL.init(string:))
        else { return [:] }
        var body: [String: Any] = ["method": request.method, "target": url.target, "uses": uses]
        body["body_sha256"] = (bodySHA256 ?? request.httpBody.map(platform.keys.sha256))?.base64URL
        body["expires_in"] = lifetime.flatMap { Int(exactly: $0.rounded(.down)) }
        let base = origin.origin == configuration.gateway.origin ? configuration.gateway : origin
        let asking = try GatewayAPI.request(to: base, "attest/v1/grant", body)
        guard var outgoing = AttestGateRequest(asking) else { return [:] }
        outgoing.authorization = platform.http.defaultAuthorization

        // No user is waiting for a background transfer, so wait the full timeout for a token.
        let history = AttestGateResend(mustSign: true, maySeal: false)
        do { _ = try await Wait(self, outgoing, history).session() } catch {
            guard !configuration.requiresToken, !(error is CancellationError) else {
                throw configuration.publicError(error)
            }
            return ["X-Attest-Unavailable": Failure(error).reason]
        }
        do {
            let answer = try await perform(outgoing, after: history) {
                try await platform.http.send(asking.adding($0))
            } refusal: {
                AttestGateRefusal($0.1, body: $0.0)
            }
            guard let grant = answer.0.jsonObject["grant"] as? String else { throw URLError(.badServerResponse) }
            return ["X-Attest-Grant": grant]
        } catch {
            guard !configuration.requiresToken, let reason = Self.transientReason(error) else { throw error }
            return ["X-Attest-Unavailable": reason]
        }
    }

    /// The same for an upload of this file, which is hashed as a stream so that the grant covers it.
    @concurrent public nonisolated func grant(
        for request: URLRequest, fromFile file: URL, lifetime: TimeInterval? = nil, uses: Int = 1
    ) async throws -> [String: String] {
        try await grant(
            for: request, bodySHA256: platform.keys.sha256(Data(), thenFile: file), lifetime: lifetime, uses: uses)
    }

    /// Nil if the gateway has decided against the grant, or the caller gave up.
    private static func transientReason(_ error: any Error) -> String? {
        switch error {
        case AttestGateError.refused(let refusal): refusal.asksForRetry ? Failure(refusal).reason : nil
        case AttestGateError.unavailable(let reason): reason
        case AttestGateError.failed: "keystore"
        case AttestGateError.stepUpRequired, is AttestGateUpgradeRequired, is CancellationError: nil
        default: Task.isCancelled ? nil : Failure(error).reason
        }
    }
}
