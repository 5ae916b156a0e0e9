import HTTP
import Policy
import Primitives

/// Gives an install a grant for one request that it will send later.
package struct GrantEndpoint: PathEndpoint {
    private struct GrantRequest {
        var intended: RequestHead
        let bodyDigest: Bytes?
        let lifetime: TimeSpan?
        let uses: Int

        init(_ fields: RequestFields, host: ByteSlice) throws(Failure) {
            intended = RequestHead(method: try fields.text("method"), target: try fields.text("target").slice)
            intended.headers.add("Host", bytes: host)
            bodyDigest = try fields.optionalText("body_sha256").map { $0.wrappedBase64Decoded ?? [] }
            lifetime = try fields.optionalCount("expires_in").map(TimeSpan.seconds)
            uses = try fields.optionalCount("uses") ?? 1
            guard intended.method.slice.isToken, intended.target.isOriginForm, bodyDigest?.count ?? 32 == 32 else {
                throw Failure(
                    .requestMalformed, "body",
                    "expected a method, a target that starts with /, and 32 bytes in body_sha256")
            }
        }
    }

    private static let ratePerInstall: Rate = Rate(count: 1000, period: .days(1))

    package let path: String = "/attest/v1/grant"
    private let bodies: BodyReader
    private let tokens: TokenAuthenticator
    private let reads: ReadOnlyResolver
    private let rates: RateLimiter
    private let grants: Grants
    private let abuse: any AbuseWatch

    package init(
        bodies: BodyReader, tokens: TokenAuthenticator, reads: ReadOnlyResolver, rates: RateLimiter, grants: Grants,
        abuse: any AbuseWatch
    ) {
        self.bodies = bodies
        self.tokens = tokens
        self.reads = reads
        self.rates = rates
        self.grants = grants
        self.abuse = abuse
    }

    package func answer(_ context: RequestContext, _ record: inout RequestRecord) async throws(Failure) -> Response {
        let wanted = try await GrantRequest(RequestFields(of: context, using: bodies), host: context.request.host)
        let claim = try await tokens.verify(context, for: CredentialNeeds(proof: .signed, route: nil), &record)
        let principal = try await tokens.confirm(claim, context, &record)
        guard let app = principal.app, app.level >= .signed else {
            throw Failure(.proofMissing, "proof_level", "expected proof signed, saw \(principal.app?.level ?? .none)")
        }
        abuse.count(requestBy: app, context)
        let match = try context.snapshot.policy.routes.match(wanted.intended)
        guard let caps = match.strictest.requirements.grants else {
            throw Failure(.grantNotAllowed, "route", "expected a target whose route has `grants`")
        }
        try await refuseIfDenied(principal, on: match, context)
        try await rates.charge(
            FleetRate(bucket: .grants(install: app.claims.id), rate: Self.ratePerInstall, reason: "grants"))

        let lifetime = min(wanted.lifetime ?? caps.maxLifetime, caps.maxLifetime)
        let grant = Grant(
            installID: app.claims.id, scope: Grant.scope(of: wanted.intended), bodyDigest: wanted.bodyDigest,
            issued: context.now, expires: context.now + lifetime, uses: min(wanted.uses, caps.maxUses),
            isWithoutVerdict: app.claims.isWithoutVerdict)
        let secret = try await grants.add(grant)
        return Response(reply: .of(["grant": secret.base64URL, "expires_in": lifetime.seconds, "uses": grant.uses]))
    }

    /// The app learns now, while it can still act, that the route would refuse it. Rates are charged on use.
    private func refuseIfDenied(_ principal: Principal, on match: RouteMatch, _ context: RequestContext)
        async throws(Failure)
    {
        var input = Judge.Input(.proved(principal), at: context.now)
        input.relaxation = context.relaxation
        let decision = await context.snapshot.judge.decide(&input, on: match) { query in
            if let known = context.answer(to: query) { return known }
            return await reads.answer(query, about: principal, at: context.now) ?? .charged
        }
        if case .deny(let failure) = decision { throw failure }
    }
}
