/// Sends a request on, and gives its response.
public typealias Next = @Sendable (URLRequest) async throws -> (Data, HTTPURLResponse)

/// Signing and sending.
extension AttestGate {
    private static let attempts: Int = 4
    private static let redirects: Int = 10

    /// As URLSession's method of this name. With `attested` the request brings a fresh assertion from the start;
    /// without, it does so when the gateway asks. A refusal that no retry cures is thrown as `AttestGateError`.
    public nonisolated func data(for request: URLRequest, attested: Bool = false) async throws -> (
        Data, HTTPURLResponse
    ) {
        try await send(request, attested: attested) { try await self.platform.http.send($0) }
    }

    /// The same through the app's own `next`, which must neither change the request nor follow redirects.
    public nonisolated func send(_ request: URLRequest, attested: Bool = false, through next: Next) async throws -> (
        Data, HTTPURLResponse
    ) {
        var request = request
        var signs = true
        for _ in 0...Self.redirects {
            // Another origin must not get to choose what is signed by redirecting back.
            signs = signs && configuration.covers(request.url)
            let result = signs ? try await deliver(request, attested: attested, next) : try await next(request)
            guard let following = request.following(result.1) else { return result }
            request = following
        }
        throw URLError(.httpTooManyRedirects)
    }

    /// Headers for one sending of this request, for web views, players and other HTTP stacks. With `reusable` they
    /// are the token alone, which `token` routes take until it expires. Empty for an origin that is not configured.
    public nonisolated func headers(for request: URLRequest, reusable: Bool = false) async throws -> [String: String] {
        guard configuration.covers(request.url) else { return [:] }
        switch try await sessionOrReason() {
        case .unavailable(let headers): return headers
        case .session(let session):
            if reusable, let token = session.token { return ["X-Attest-Token": token.text] }
            return try await credentials(for: request, session, attested: false)
        }
    }

    /// Headers with which the system can send this request later, as in a background transfer. The route must take grants.
    public nonisolated func grant(
        for request: URLRequest, bodySHA256: Data? = nil, lifetime: TimeInterval? = nil, uses: Int = 1
    ) async throws -> [String: String] {
        guard configuration.covers(request.url), let url = request.url,
            let origin = url.origin.flatMap(URL.init(string:))
        else { return [:] }
        var asking = configuration
        var body: [String: Any] = ["method": request.method, "target": url.target, "uses": uses]
        if origin.origin != asking.gateway.origin { asking.gateway = origin }
        body["body_sha256"] = (bodySHA256 ?? request.httpBody.map(platform.keys.sha256))?.base64URL
        body["expires_in"] = lifetime.map { Int($0) }
        guard let grant = try await data(for: asking.post("attest/v1/grant", body)).0.jsonObject["grant"] as? String
        else {
            throw URLError(.badServerResponse)
        }
        return ["X-Attest-Grant": grant]
    }

    private enum Standing {
        case session(Session)
        case unavailable([String: String])
    }

    private nonisolated func sessionOrReason() async throws -> Standing {
        do { return .session(try await currentSession()) } catch AttestGateError.unavailable(let reason)
            where configuration.sendsUnavailable
        {
            return .unavailable(["X-Attest-Unavailable": reason])
        }
    }

    /// Signs and sends, again and again as each refusal says. A network failure is the app's to handle.
    private nonisolated func deliver(_ request: URLRequest, attested: Bool, _ next: Next) async throws -> (
        Data, HTTPURLResponse
    ) {
        var attested = attested
        var attempt = 0
        var deadKeys = 0
        while true {
            attempt += 1
            var session: Session?
            do {
                let result: (Data, HTTPURLResponse)
                switch try await sessionOrReason() {
                case .unavailable(let headers): result = try await next(request.adding(headers))
                case .session(let current):
                    session = current
                    result = try await sendSigned(request, current, attested: attested, next)
                }
                guard let refusal = Refusal(result.0, result.1) else { return result }
                if refusal.code == "timestamp_stale", let date = result.1.date { await noteGatewayTime(date) }
                guard request.httpBodyStream == nil else { throw AttestGateError(refusal) }
                throw refusal
            } catch let error where error is Refusal || error is AppAttestError || error is Signer.DeadKey {
                // If a new key fails as the last did, more would only use up the day's allowance.
                if let failure = error as? AppAttestError, failure != .serverUnavailable { deadKeys += 1 }
                guard let session, attempt < Self.attempts, deadKeys < 2 else { throw AttestGateError(error) }
                attested = try await recover(from: error, of: request, session, attempt: attempt) || attested
            }
        }
    }

    private nonisolated func sendSigned(
        _ request: URLRequest, _ session: Session, attested: Bool, _ next: Next
    ) async throws -> (Data, HTTPURLResponse) {
        guard attested || session.token == nil else {
            return try await next(request.adding(credentials(for: request, session, attested: false)))
        }
        return try await assertions.withLock(within: configuration.timeout) {
            try await next(request.adding(credentials(for: request, session, attested: attested)))
        }
    }

    /// Prepares another attempt, and says whether that must bring evidence. Throws when there should be none.
    private nonisolated func recover(from error: any Error, of request: URLRequest, _ session: Session, attempt: Int)
        async throws -> Bool
    {
        let refusal = error as? Refusal
        let actions: [AppAttestError?: String] = [
            nil: "reattest", .serverUnavailable: "retry", .featureUnsupported: "stop",
        ]
        switch refusal?.action ?? actions[error as? AppAttestError] ?? "enroll" {
        case "attest_request" where session.token != nil: return true
        case "refresh": try await discard(session, by: .renew)
        case "reattest": try await discard(session, by: .reattest)
        case "enroll": try await discard(session, by: .enroll)
        case "retry": break
        case "retry_if_safe" where request.isIdempotent: break
        default: throw AttestGateError(error)
        }
        let isRetry = refusal?.action.hasPrefix("retry") ?? (error as? AppAttestError == .serverUnavailable)
        guard isRetry || refusal?.retryAfter != nil else { return false }
        // The app is told of a long wait, not kept in it.
        guard refusal?.retryAfter ?? 0 <= configuration.timeout else { throw AttestGateError(error) }
        try await platform.time.sleep(backOff(failures: attempt - 1, retryAfter: refusal?.retryAfter))
        return false
    }

    private nonisolated func credentials(for request: URLRequest, _ session: Session, attested: Bool) async throws
        -> [String: String]
    {
        let body = request.httpBody ?? Data()
        let keys = platform.keys
        let enroller = await enroller
        guard let (token, signer) = session.token else {
            guard request.httpBodyStream == nil else {
                throw AttestGateError.failed("a streamed body cannot be signed")
            }
            let time = await (platform.time.date + clockError).formatted(
                Date.ISO8601FormatStyle(includingFractionalSeconds: true))
            let target =
                configuration.scheme == .signEveryRequest(includingQuery: true)
                ? request.url?.target : request.url?.encodedPath
            let keyID = session.attestKeyID ?? ""
            let signature = try await enroller.assertion(
                by: keyID, over: "\(request.method)|\(target ?? "")|\(time)|".data + body)
            return ["X-Key-ID": keyID, "X-Timestamp": time, "X-Signature": signature]
        }
        var headers = ["X-Attest-Token": token]
        var claims = ["ath": keys.sha256(token.data).base64URL]
        if request.httpBodyStream == nil, body.count <= configuration.maximumSignedBody {
            let covered =
                "\(request.method)\n\(request.url?.target ?? "")\n\(request.value(forHTTPHeaderField: "Authorization") ?? "")\n"
            claims["rh"] = keys.sha256(covered.data + body).base64URL
        }
        if attested, let hash = claims["rh"] {
            let challenge = try await enroller.challenge(for: "request")
            claims["nonce"] = challenge
            headers["X-Attest-Evidence"] = configuration.credential
            if let keyID = session.attestKeyID {
                headers["X-Attest-Evidence"] = try await enroller.assertion(
                    by: keyID, over: "request.\(challenge).\(signer.thumbprint).\(hash)".data)
            }
        }
        headers["X-Attest-DPoP"] = try signer.proof(for: request, claims: claims, at: platform.time.date)
        return headers
    }
}

extension HTTPURLResponse {
    fileprivate var date: Date? {
        let format = DateFormatter()
        format.locale = Locale(identifier: "en_US_POSIX")
        format.dateFormat = "EEE, dd MMM yyyy HH:mm:ss zzz"
        return value(forHTTPHeaderField: "Date").flatMap(format.date)
    }
}
