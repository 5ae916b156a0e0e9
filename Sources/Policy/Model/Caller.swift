import Primitives

/// A client that is not an attested app: a partner, a job, a web site. Every condition that it has must hold.
package final class Caller: Sendable {
    package enum Condition: Sendable {
        case addresses([IPRange])
        case apiKey(header: String, digests: [Bytes])
        /// With no names, any certificate of the authority will do.
        case clientCertificate(authority: FileReference, names: [String]?)
        case jwt(JWTRule)

        /// The header in which its credential travels.
        package var header: String? {
            switch self {
            case .addresses, .clientCertificate: nil
            case .apiKey(let header, _): header
            case .jwt(let rule): if case .header(let name) = rule.location { name } else { "Cookie" }
            }
        }
    }

    package let name: String
    /// The cheapest first.
    package let conditions: [Condition]
    /// For each of its subjects, in the whole fleet.
    package let rateLimit: Rate?

    init(name: String, conditions: [Condition], rateLimit: Rate?) {
        self.name = name
        self.conditions = conditions
        self.rateLimit = rateLimit
    }

    /// Any user who can sign in holds such a token, and can use it from any program.
    package var restsOnALoginAlone: Bool {
        conditions.allSatisfy { if case .jwt(let rule) = $0 { !rule.isAppCheck } else { false } }
    }

    /// A browser meets all its conditions by itself, whichever page makes the request.
    package var isAmbient: Bool {
        conditions.allSatisfy { condition in
            // A load balancer turns its cookie into the header.
            if case .jwt(let rule) = condition, rule.loadBalancers != nil { return true }
            return condition.header == nil || condition.header == "Cookie"
        }
    }

    package var needsClientCertificate: Bool {
        conditions.contains { if case .clientCertificate = $0 { true } else { false } }
    }
}

/// Where a JWT travels, who signs it, and what it must say.
package struct JWTRule: Sendable {
    package enum Keys: Sendable {
        case url(HTTPURL)
        case files([FileReference])
        /// One key in PEM for each `kid`, under this address.
        case byID(HTTPURL)
    }

    package enum Location: Sendable {
        case header(String)
        case cookie(String)
    }

    /// Claims that name the client for which a token was issued, and so can stand in for an audience.
    package static let clientClaims: [String] = ["client_id", "azp", "cid", "appid", "aud"]

    package let keys: Keys
    package let location: Location

    package let issuers: [String]
    /// Nil only where `claims` has one of `clientClaims`.
    package let audiences: [String]?
    /// Each claim must have one of its values.
    package var claims: [(name: String, values: [String])] = []
    /// A Firebase App Check token: RS256, of type JWT, with a list of audiences and a subject.
    package var isAppCheck: Bool = false
    /// For the JWT of an AWS load balancer, the ARNs of those that may have signed it.
    package var loadBalancers: [String]?
}
