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
        rule.isAppCheck ? nil : tokens(in: request).first.flatMap { try? JWS($0).payload() }
    }

    private func tokens(in request: borrowing RequestHead) -> [ByteSlice] {
        let values = header.values(in: request)
        guard let cookie else { return values.count == 1 ? [values[0].withoutBearer] : values }
        return values.flatMap { $0.split(separator: UInt8(ascii: ";")) }.map(\.trimmed)
            .filter { $0.starts(with: cookie) }.map { $0.dropFirst(cookie.count) }
    }

    private func verify(_ compact: ByteSlice, at now: Timestamp) async throws(JWTFault) -> Remembered {
        let token = try UncheckedJWT(compact)
        // The claims first: they cost nothing, and another issuer's token must not make the gateway fetch keys.
        let expires = try token.checkClaims(by: rule, at: now)
        let found: (keys: [VerificationKey], generation: Int)
        do { found = try await keys.keys(withID: token.keyID) } catch { throw .noKeys(error) }
        guard !found.keys.isEmpty else {
            throw .invalid("unknown_key", "expected a known kid, saw \(token.keyID?.clipped(to: 64) ?? "none")")
        }
        guard found.keys.contains(where: { $0.verifies(token.jws, algorithm: token.algorithm) }) else {
            throw .invalid("bad_signature", "expected a signature by one of the issuer's keys, in that key's algorithm")
        }
        // An App Check token's subject is the whole app. The signature is left out, since it can be respelled.
        let client = rule.isAppCheck || token.subject == nil ? token.jws.signingInput.sha256.prefix(16).base64URL : nil
        return Remembered(subject: token.subject, client: client, expires: expires, keyGeneration: found.generation)
    }
}
