import HTTP
import Policy
import Primitives
import Store

/// A request that brings a grant in place of a token and a proof.
package final class GrantAuthenticator: Authenticator {
    package struct Verified: Claim {
        fileprivate let secret: Bytes
        fileprivate let caps: Route.Grants

        package var principal: Principal? { nil }
    }

    private let grants: Grants
    private let bodies: BodyReader
    private let platforms: PlatformAdapters
    private let installs: InstallRepository
    private let classifier: Classifier
    private let issuer: TokenIssuer

    package init(
        grants: Grants, bodies: BodyReader, platforms: PlatformAdapters, installs: InstallRepository,
        classifier: Classifier,
        issuer: TokenIssuer
    ) {
        self.grants = grants
        self.bodies = bodies
        self.platforms = platforms
        self.installs = installs
        self.classifier = classifier
        self.issuer = issuer
    }

    package func isPresented(in context: RequestContext) -> Bool { context.request.headers["x-attest-grant"] != nil }

    package func verify(_ context: RequestContext, for needs: CredentialNeeds, _ record: inout RequestRecord)
        async throws(Failure) -> Verified
    {
        let header = try context.singleHeader("x-attest-grant", else: .grantInvalid)
        guard let caps = needs.route?.requirements.grants else { throw .routeTakesNoGrants }
        guard let secret = header?.base64Decoded, secret.count == 32 else {
            throw Failure(.grantInvalid, "malformed", "expected a grant of 32 bytes in base64")
        }
        return Verified(secret: secret, caps: caps)
    }

    /// The use itself is counted last of all, when the judge asks for it.
    package func confirm(_ claim: Verified, _ context: RequestContext, _ record: inout RequestRecord)
        async throws(Failure) -> Principal
    {
        let name = StoreKey.grant(claim.secret)
        guard let grant = try await grants.grant(named: name),
            context.now < min(grant.expires, grant.issued + claim.caps.maxLifetime)
        else { throw Failure(.grantInvalid, "not_live", "expected a live grant, saw an unknown or expired one") }
        guard grant.scope == Grant.scope(of: context.request) else {
            throw Failure(.grantInvalid, "scope", "expected the method, host and target that the grant was made for")
        }
        if let digest = grant.bodyDigest {
            // A proxy that only asks streams nothing through the gateway, so the body is checked now or never.
            if context.source != .client { _ = try await bodies.wholeBody(of: context) }
            context.body.require(DigestCheck(expected: digest))
            _ = try context.body.takeWhole()
        }
        let install = try await installs.activeInstall(grant.installID).install
        try platforms.adapter(for: install).checkCredential(of: install, at: context.now, note: &record.note)
        let claims = try await classifier.classify(
            install, withoutVerdict: grant.isWithoutVerdict, at: context.now, &record)
        let terms = GrantTerms(
            name: name, uses: min(grant.uses, claim.caps.maxUses), issued: grant.issued, expires: grant.expires,
            installEnrolledAt: install.enrolledAt, epoch: grant.epoch)
        let token = try issuer.upstreamToken(for: claims, at: context.now)
        return .app(AppPrincipal(claims, level: .token, grant: terms, upstreamToken: token))
    }
}

private struct DigestCheck: BodyCheck {
    let expected: Bytes
    let hash: SHA256 = SHA256()

    func add(_ bytes: ByteSlice) { hash.add(bytes) }

    func finish() throws(Failure) {
        guard hash.finish() != expected else { return }
        throw Failure(.requestMismatch, "body_hash", "expected the body whose hash the grant names, saw another")
    }
}
