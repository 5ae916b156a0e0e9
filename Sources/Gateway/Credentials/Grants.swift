import HTTP
import Net
import Policy
import Primitives
import Store

/// Leave to send one particular request later, when its headers can no longer be signed.
private struct Grant {
    let installID: String
    /// A hash of the method, host and target.
    let scope: String
    let bodyDigest: Bytes?
    let issued: Timestamp
    let expires: Timestamp
    let uses: Int
    /// As in the token that asked for it, so that a grant cannot bring back a verdict that no longer counted.
    let isWithoutPlay: Bool

    static func scope(of request: RequestHead) -> String {
        ("\(request.method) \(RouteTable.hostName(request.host.text) ?? "") ".bytes + request.target).sha256.base64URL
    }

    /// Only a hash of the secret is stored.
    static func name(of secret: Bytes) -> String { "grant:" + secret.sha256.base64URL }

    var encoded: Bytes {
        JSON.of([
            "install": installID, "scope": scope, "body": bodyDigest?.base64URL, "issued": issued.milliseconds,
            "expires": expires.milliseconds, "uses": uses, "play": !isWithoutPlay,
        ]).encoded
    }
}

extension Grant {
    init?(_ stored: Bytes) {
        guard let json = try? JSON(parsing: stored), let id = json["install"].string, let scope = json["scope"].string,
            let issued = json["issued"].int, let expires = json["expires"].int, let uses = json["uses"].int
        else { return nil }
        self.init(
            installID: id, scope: scope, bodyDigest: json["body"].string?.base64Decoded,
            issued: Timestamp(milliseconds: issued),
            expires: Timestamp(milliseconds: expires), uses: uses, isWithoutPlay: json["play"].bool != true)
    }
}

extension Worker {
    static let grantsPerInstall: Rate = Rate(count: 1000, period: .days(1))

    func issueGrant(_ visit: Visit) async throws -> JSON {
        let body = try await readJSON(visit)
        var intended = RequestHead(method: try body.text("method"), target: try body.text("target").slice)
        intended.headers.add("Host", bytes: visit.request.host)
        let digest = try body.optionalText("body_sha256").map { $0.base64Decoded ?? [] }
        let seconds = try body.optionalCount("expires_in")
        let uses = try body.optionalCount("uses") ?? 1
        guard intended.method.slice.isToken, intended.target.isOriginForm, digest?.count ?? 32 == 32 else {
            throw Refusal(
                .requestMalformed, "body", "expected a method, a target that starts with /, and 32 bytes in body_sha256"
            )
        }
        guard let token = try visit.request.headers.single("x-attest-token", else: .tokenInvalid) else {
            throw Refusal.noCredentials
        }
        let identity = try await checkToken(token, of: visit, demands: nil).establish()
        guard identity.level >= .signed else {
            throw Refusal(.proofMissing, "proof_level", "expected proof signed, saw \(identity.level)")
        }
        let demands = try visit.policy.routes.route(for: intended).requirements
        guard let caps = demands.grants else {
            throw Refusal(.grantNotAllowed, "route", "expected a target whose route has `grants`")
        }
        if demands.isEnforced(for: visit.client) { _ = try await judge(identity, by: demands, visit) }
        try await rateLimit("grants:" + identity.subject.id, at: Self.grantsPerInstall, reason: "grants")

        let secret = Bytes.random(32)
        let lifetime = min(seconds.map(TimeSpan.seconds) ?? caps.maxLifetime, caps.maxLifetime)
        let grant = Grant(
            installID: identity.subject.id, scope: Grant.scope(of: intended), bodyDigest: digest, issued: visit.now,
            expires: visit.now + lifetime, uses: min(uses, caps.maxUses), isWithoutPlay: identity.subject.isWithoutPlay)
        _ = try await store.compareAndSwap(Grant.name(of: secret), from: nil, to: grant.encoded, ttl: lifetime)
        return .of(["grant": secret.base64URL, "expires_in": lifetime.seconds, "uses": grant.uses])
    }

    func checkGrant(_ header: ByteSlice, of visit: Visit, demands: Route.Requirements) async throws -> Claim {
        guard let caps = demands.grants else {
            throw Refusal(.grantNotAllowed, "route", "expected a route with `grants`")
        }
        guard let secret = header.base64Decoded, secret.count == 32 else {
            throw Refusal(.grantInvalid, "malformed", "expected a grant of 32 bytes in base64")
        }
        return Claim(unproved: nil) { [self] in
            let name = Grant.name(of: secret)
            guard let grant = try await store.value(name).flatMap(Grant.init),
                visit.now < min(grant.expires, grant.issued + caps.maxLifetime)
            else { throw Refusal(.grantInvalid, "not_live", "expected a live grant, saw an unknown or expired one") }
            guard grant.scope == Grant.scope(of: visit.request) else {
                throw Refusal(
                    .grantInvalid, "scope", "expected the method, host and target that the grant was made for")
            }
            if let digest = grant.bodyDigest {
                if visit.isBehindOwnProxy {
                    _ = try await holdBody(of: visit, limit: visit.policy.limits.maxSignedBody)
                }
                visit.body.require(digest: digest)
                _ = try visit.body.takeWhole()
            }
            let install = try await standingInstall(grant.installID).install
            if install.credential != nil { _ = try DebugAdapter(visit: visit).renewalWithoutEvidence(of: install) }
            let subject = try await classify(install, withoutPlay: grant.isWithoutPlay, visit)
            // The visit will hold this closure, so the closure must not hold the visit.
            let uses = min(grant.uses, caps.maxUses)
            let remaining = grant.expires - visit.now
            return Identity(subject: subject, level: .token, token: try statement(of: subject, visit)) { [self] in
                guard try await store.increment(name + ":uses", limit: uses, ttl: remaining + .minutes(1)) != nil else {
                    throw Refusal(.grantInvalid, "used_up", "expected at most \(uses) uses")
                }
                guard grant.issued >= max(store.knownEpoch?.lostAt ?? .distantPast, install.enrolledAt) else {
                    throw Refusal(.grantInvalid, "epoch", "the store may have lost count of this grant's uses")
                }
            }
        }
    }
}
