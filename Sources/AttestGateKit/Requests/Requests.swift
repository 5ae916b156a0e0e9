/// Sends a request on, and gives its response.
public typealias AttestGateNext = @Sendable (URLRequest) async throws -> (Data, HTTPURLResponse)

/// Sending a `URLRequest`, built on `prepare` and `resolve`.
extension AttestGate {
    private static let redirects: Int = 10

    /// As URLSession's method of this name. With `attested` the request brings a fresh assertion from the start;
    /// without, it does so when the gateway asks. A refusal that no retry fixes is thrown as `AttestGateError`.
    /// With `safeToRepeat`, a POST is treated as a GET is: sent again even if the API may have seen it.
    public nonisolated func data(for request: URLRequest, attested: Bool = false, safeToRepeat: Bool = false)
        async throws -> (Data, HTTPURLResponse)
    {
        try await follow(
            request, file: nil, attested: attested, safeToRepeat: safeToRepeat,
            defaultAuthorization: platform.http.defaultAuthorization
        ) { request, _ in
            try await platform.http.send(request)
        }
    }

    /// The same with a file as the body. The file is hashed and sent as a stream, and must not change meanwhile.
    public nonisolated func upload(for request: URLRequest, fromFile file: URL, attested: Bool = false) async throws
        -> (Data, HTTPURLResponse)
    {
        try await follow(
            request, file: file, attested: attested, safeToRepeat: false,
            defaultAuthorization: platform.http.defaultAuthorization
        ) { request, file in
            guard let file else { return try await platform.http.send(request) }
            return try await platform.http.upload(request, fromFile: file)
        }
    }

    /// As `data`, through the app's own `next`, which must neither change the request nor follow redirects.
    /// Pass the `session` that it sends with, if that has `Authorization` in its `httpAdditionalHeaders`.
    public nonisolated func send(
        _ request: URLRequest, attested: Bool = false, session: URLSession? = nil, through next: AttestGateNext
    )
        async throws -> (Data, HTTPURLResponse)
    {
        try await follow(
            request, file: nil, attested: attested, safeToRepeat: false,
            defaultAuthorization: session?.defaultAuthorization
        ) { request, _ in
            try await next(request)
        }
    }

    /// Headers for one attempt at this request, for web views and players. With `reusable` they are the token alone,
    /// which `token` routes take until it expires. If the body is sent apart from the request, use `prepare`.
    public nonisolated func headers(for request: URLRequest, reusable: Bool = false) async throws -> [String: String] {
        guard let outgoing = AttestGateRequest(request), configuration.covers(outgoing.url) else { return [:] }
        guard reusable, configuration.scheme == .session else {
            return try await prepare(outgoing, after: AttestGateResend(maySeal: false)).headers
        }
        let wait = Wait(self, outgoing, AttestGateResend())
        do { return ["X-Attest-Token": try await wait.session().token?.text ?? ""] } catch {
            return ["X-Attest-Unavailable": try wait.tolerate(error).reason]
        }
    }

    private typealias Sender = (URLRequest, _ file: URL?) async throws -> (Data, HTTPURLResponse)

    private nonisolated func follow(
        _ request: URLRequest, file: URL?, attested: Bool, safeToRepeat: Bool, defaultAuthorization: String?,
        _ send: Sender
    ) async throws -> (Data, HTTPURLResponse) {
        var request = request
        var file = file
        var signs = true
        for _ in 0...Self.redirects {
            // Another origin must not get to choose what is signed by redirecting back.
            signs = signs && configuration.covers(request.url)
            let result: (Data, HTTPURLResponse)
            if signs, var outgoing = AttestGateRequest(request, body: file.map { .file($0) }) {
                outgoing.authorization = outgoing.authorization ?? defaultAuthorization
                outgoing.isAttested = attested
                outgoing.isSafeToRepeat = outgoing.isSafeToRepeat || safeToRepeat
                result = try await perform(outgoing) {
                    try await send(request.adding($0), file)
                } refusal: {
                    AttestGateRefusal($0.1, body: $0.0)
                }
            } else {
                result = try await send(request, file)
            }
            guard var following = request.following(result.1) else { return result }
            // The session adds its login to any request that has no such header.
            let isLeaving =
                following.url?.origin != request.url?.origin && !(signs && configuration.covers(following.url))
            if isLeaving, defaultAuthorization != nil { following.setValue("", forHTTPHeaderField: "Authorization") }
            if following.method != request.method { file = nil }
            request = following
        }
        throw URLError(.httpTooManyRedirects)
    }
}
