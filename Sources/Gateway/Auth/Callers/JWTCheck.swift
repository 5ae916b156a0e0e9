import HTTP
import Policy
import Primitives

/// A JWT of the operator's identity provider, or a Firebase App Check token. One that holds is remembered until it
/// expires, or until the keys change.
final class JWTCheck: CallerCheck {
    private struct Remembered {
        let subject: String?
        let client: String?
        let expires: Timestamp
        let keyGeneration: Int
    }

    private static let maximumSize: Int = 16 << 10
    private static let cacheSize: Int = 50000

    private let rule: JWTRule
    private let keys: any KeySource
    private let header: HeaderName
    private let cookie: Bytes?
    private var remembered: BoundedCache<Fingerprint, Remembered> = BoundedCache(capacity: JWTCheck.cacheSize)

    init(_ rule: JWTRule, keys: any KeySource) {
        self.rule = rule
        self.keys = keys
        switch rule.location {
        case .header(let name):
            header = HeaderName(name)
            cookie = nil
        case .cookie(let name):
            header = HeaderName("Cookie")
            cookie = (name + "=").bytes
        }
    }

    func check(_ context: RequestContext) async -> CallerCheckResult {
        let presented = tokens(in: context.request)
        guard let compact = presented.first else { return .absent("a JWT in \(header.text)") }
        guard presented.count == 1 else { return .invalid(reason: "repeated", detail: "expected one JWT, saw several") }
        guard compact.count <= Self.maximumSize else {
            return .invalid(reason: "malformed", detail: "the JWT is too long")
        }
        let fingerprint = Fingerprint(of: compact)
        if let known = remembered.value(for: fingerprint), context.now < known.expires,
            known.keyGeneration == keys.generation
        {
            return .holds(subject: known.subject, client: known.client)
        }
        do throws(JWTFault) {
            let verified = try await verify(compact, at: context.now)
            remembered.insert(verified, for: fingerprint)
            return .holds(subject: verified.subject, client: verified.client)
        } catch {
            switch error {
            case .invalid(let reason, let detail): return .invalid(reason: reason, detail: detail)
            case .noKeys(let failure): return .unavailable(failure)
            }
        }
    }

    /// The claims of a login's JWT that has just held. Nil for an App Check token.
    func loginClaims(in request: borrowing RequestHead) -> JSON? {
        rule.isAppCheck ? nil : tokens(in: request).first.flatMap { try? read($0).claims }
    }

    private func tokens(in request: borrowing RequestHead) -> [ByteSlice] {
        let values = header.values(in: request)
        guard let cookie else { return values.count == 1 ? [values[0].withoutBearer] : values }
        return values.flatMap { $0.split(separator: UInt8(ascii: ";")) }.map(\.trimmed)
            .filter { $0.starts(with: cookie) }.map { Self.token(inCookie: $0.dropFirst(cookie.count)) }
    }

    /// Frameworks quote or escape a cookie, and sites store the whole of `Bearer …` in one. A JWT has no such character.
    private static func token(inCookie value: ByteSlice) -> ByteSlice {
        let isEscaped = value.contains { $0.is("%") || $0.is("+") }
        let text = isEscaped ? value.map { $0.is("+") ? UInt8(ascii: " ") : $0 }.percentDecoded.slice : value
        let isQuoted = text.count > 1 && text.first?.is("\"") == true && text.last?.is("\"") == true
        return (isQuoted ? text.dropFirst().dropLast() : text).withoutBearer
    }

    private func read(_ compact: ByteSlice) throws(JWTFault) -> UncheckedJWT {
        try UncheckedJWT(compact, isFromLoadBalancer: rule.loadBalancers != nil)
    }

    private func verify(_ compact: ByteSlice, at now: Timestamp) async throws(JWTFault) -> Remembered {
        let token = try read(compact)
        // The claims first: they cost nothing, and another issuer's token must not make the gateway fetch keys.
        let expires = try token.checkClaims(by: rule, at: now)
        let found = try await keys.keys(withID: token.keyID)
        guard found.keys.contains(where: { $0.verifies(token.jws, algorithm: token.algorithm) }) else {
            let algorithms = found.keys[0].algorithms.map(\.rawValue).joined(separator: " or ")
            throw .invalid(
                "bad_signature",
                "expected a signature by one of the issuer's keys, in \(algorithms), saw another in \(token.algorithm)")
        }
        // An App Check token's subject is the whole app. The signature is left out, since it can be respelled.
        let client = rule.isAppCheck || token.subject == nil ? token.jws.signingInput.sha256.prefix(16).base64URL : nil
        return Remembered(subject: token.subject, client: client, expires: expires, keyGeneration: found.generation)
    }
}
