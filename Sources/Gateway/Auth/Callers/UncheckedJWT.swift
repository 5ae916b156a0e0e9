import Policy
import Primitives

package enum JWTFault: Error {
    case invalid(_ reason: String, _ detail: String)
    case noKeys(Failure)
}

/// A JWT that has been read, and of which nothing is believed yet.
package struct UncheckedJWT {
    /// How far the issuer's clock may be ahead. A token's end is taken as it stands.
    private static let clockAllowance: TimeSpan = .minutes(1)
    private static let maximumSubjectSize: Int = 512

    let jws: JWS
    let algorithm: String
    let keyID: String?
    let subject: String?
    private let type: String?
    package let claims: JSON
    /// The ARN in an AWS load balancer's header.
    private let signer: String?

    package init(_ compact: ByteSlice, isFromLoadBalancer: Bool = false) throws(JWTFault) {
        do {
            jws = try isFromLoadBalancer ? JWS(padded: compact) : JWS(compact)
            let header = try jws.uncheckedHeader()
            var claims = try jws.payload()
            if isFromLoadBalancer {
                // It vouches for its header. The payload is what the login service says of the user.
                for (claim, name) in [("iss", "iss"), ("aud", "client"), ("exp", "exp")] {
                    claims[claim] = header[name]
                }
            }
            self.claims = claims
            signer = header["signer"].string
            algorithm = header["alg"].string ?? ""
            keyID = header["kid"].string
            type = header["typ"].string
            subject = claims["sub"].string
            guard claims["sub"] == .null || (subject?.utf8.count ?? .max) <= Self.maximumSubjectSize else {
                throw Malformed("its sub is not text of at most \(Self.maximumSubjectSize) bytes")
            }
        } catch { throw .invalid("malformed", "expected a JWT: \(error)") }
    }

    /// Gives the time at which it expires.
    package func checkClaims(by rule: JWTRule, at now: Timestamp) throws(JWTFault) -> Timestamp {
        if rule.isAppCheck {
            guard algorithm == "RS256", type == "JWT", keyID != nil, claims["aud"].array != nil,
                subject?.isEmpty == false
            else { throw .invalid("malformed", "expected an App Check token") }
        }
        try checkParties(by: rule)
        guard let expires = try time("exp") else { throw .invalid("malformed", "expected a JWT with an exp") }
        guard now < expires else { throw .invalid("expired", "the JWT ended at \(expires)") }
        for name in ["nbf", "iat"] {
            guard let start = try time(name), start > now + Self.clockAllowance else { continue }
            throw .invalid("not_yet_valid", "expected a JWT that is good at \(now), saw \(name) \(start)")
        }
        for (name, accepted) in rule.claims where !values(of: name).contains(where: accepted.contains) {
            let lack = claims.claim(at: name) == .null ? ", and the JWT has no such claim" : ""
            throw .invalid("claim", "expected \(name) to be \(accepted.joined(separator: " or "))" + lack)
        }
        guard JWSAlgorithm(name: algorithm) != nil else {
            let cure =
                algorithm.hasPrefix("HS") ? ", which needs a shared secret; have the issuer sign with a key pair" : ""
            throw .invalid(
                "algorithm", "expected a signature by a public key, saw alg \(algorithm.clipped(to: 32))" + cure)
        }
        return expires
    }

    /// Who made it, and for whom.
    private func checkParties(by rule: JWTRule) throws(JWTFault) {
        if let arns = rule.loadBalancers, !arns.contains(signer ?? "") {
            throw .invalid("signer", "expected a listed load balancer, saw \(signer?.clipped() ?? "none")")
        }
        let issuer = claims["iss"].string
        guard rule.issuers.contains(where: { $0.bytes == issuer?.bytes }) else {
            let isNear = rule.issuers.contains { $0 + "/" == issuer || $0 == (issuer ?? "") + "/" }
            let seen = claims["iss"].serialized.clipped() + (isNear ? ", which differs in its final slash" : "")
            throw .invalid("issuer", "expected issuer \(rule.issuers.joined(separator: " or ")), saw \(seen)")
        }
        guard let accepted = rule.audiences else { return }
        let audiences = claims["aud"].string.map { [$0] } ?? claims["aud"].strings
        guard audiences.contains(where: accepted.contains) else {
            let client = audiences.isEmpty ? JWTRule.clientClaims.first { claims[$0].string != nil } : nil
            let seen =
                claims["aud"].serialized.clipped() + (client.map { "; put its \($0) under `claims` instead" } ?? "")
            throw .invalid("audience", "expected audience \(accepted.joined(separator: " or ")), saw \(seen)")
        }
    }

    private func time(_ name: String) throws(JWTFault) -> Timestamp? {
        let claim = claims[name]
        guard claim != .null else { return nil }
        guard claim.isNumber, let seconds = Double(claim.serialized), seconds.magnitude < 1e15 else {
            throw .invalid("malformed", "expected a number in \(name)")
        }
        return Timestamp(seconds: Int(seconds))
    }

    /// Text with spaces, as in `scope`, matches by word. A subject or a client is one name, whatever it holds.
    private func values(of name: String) -> [String] {
        let claim = claims.claim(at: name)
        let isOneName = name == "sub" || JWTRule.clientClaims.contains(name)
        return claim.claimValues + (isOneName ? [] : claim.string?.pieces(" ") ?? [])
    }
}
