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
    private let claims: JSON

    package init(_ compact: ByteSlice) throws(JWTFault) {
        do {
            jws = try JWS(compact)
            let header = try jws.uncheckedHeader()
            claims = try jws.payload()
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
        guard claims["iss"].string?.bytes == rule.issuer.bytes else {
            throw .invalid("issuer", "expected issuer \(rule.issuer), saw \(claims["iss"].serialized.clipped())")
        }
        let audiences = claims["aud"].string.map { [$0] } ?? claims["aud"].strings
        guard audiences.contains(where: rule.audiences.contains) else {
            let expected = rule.audiences.joined(separator: " or ")
            throw .invalid("audience", "expected audience \(expected), saw \(claims["aud"].serialized.clipped())")
        }
        guard let expires = try time("exp") else { throw .invalid("malformed", "expected a JWT with an exp") }
        guard now < expires else { throw .invalid("expired", "the JWT ended at \(expires)") }
        for name in ["nbf", "iat"] {
            guard let start = try time(name), start > now + Self.clockAllowance else { continue }
            throw .invalid("not_yet_valid", "expected a JWT that is good at \(now), saw \(name) \(start)")
        }
        for (name, accepted) in rule.claims where !values(of: name).contains(where: accepted.contains) {
            throw .invalid("claim", "expected \(name) to be \(accepted.joined(separator: " or "))")
        }
        return expires
    }

    private func time(_ name: String) throws(JWTFault) -> Timestamp? {
        let claim = claims[name]
        guard claim != .null else { return nil }
        guard claim.isNumber, let seconds = Double(claim.serialized), seconds.magnitude < 1e15 else {
            throw .invalid("malformed", "expected a number in \(name)")
        }
        return Timestamp(seconds: Int(seconds))
    }

    /// A list, or text with spaces as in `scope`, matches by member. A subject is one name, whatever it holds.
    private func values(of name: String) -> [String] {
        let claim = claims[name]
        if let text = claim.string { return name == "sub" ? [text] : [text] + text.pieces(" ") }
        return (claim.array ?? [claim]).compactMap {
            $0.string ?? ($0.bool != nil || $0.isNumber ? $0.serialized : nil)
        }
    }
}
