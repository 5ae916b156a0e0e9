import HTTP
import Policy
import Primitives

/// A session key, ready to verify with.
final class ProofKey {
    let publicKey: P256PublicKey
    let thumbprint: String
    fileprivate let verifier: P256Verifier

    fileprivate init(header: JSON) throws {
        guard header["typ"].string == "dpop+jwt" else { throw Malformed("its type is not dpop+jwt") }
        guard let key = P256PublicKey(jwk: header["jwk"]), let verifier = P256Verifier(key) else {
            throw Malformed("its jwk is not a public P-256 key")
        }
        publicKey = key
        thumbprint = key.thumbprint
        self.verifier = verifier
    }
}

/// An RFC 9449 proof whose signature, method and URL hold. Its `jti` has not been spent.
struct Proof {
    let key: ProofKey
    let nonce: String?
    let requestHash: String?
    /// The build number that the client states.
    let appVersion: String?
    /// Apple's DeviceCheck token.
    let deviceToken: String?
    private let id: String

    fileprivate init(key: ProofKey, claims: ProofClaims) {
        self.key = key
        nonce = claims.nonce
        requestHash = claims.requestHash
        appVersion = claims.appVersion
        deviceToken = claims.deviceToken
        id = claims.id
    }

    /// What the store remembers: the same `jti` under another key is another proof.
    var replayName: String {
        var both = Bytes()
        both.reserveCapacity(96)
        both.add(text: key.thumbprint)
        both.add(text: id)
        return both.sha256.prefix(16).base64URL
    }

    /// The `rh` of a request.
    static func requestHash(of request: borrowing RequestHead, body: Bytes) -> Bytes {
        var prefix = Bytes()
        prefix.reserveCapacity(256)
        prefix.add(text: request.method)
        prefix.append(10)
        prefix += request.target
        prefix.append(10)
        prefix += request.headers.joined("authorization") ?? .nothing
        prefix.append(10)
        guard !body.isEmpty else { return prefix.sha256 }
        let hash = SHA256()
        hash.add(prefix)
        hash.add(body)
        return hash.finish()
    }
}

/// A proof's payload, not yet checked.
private struct ProofClaims {
    static let maximumIDSize: Int = 256

    let id: String
    let method: String
    let url: String
    let tokenHash: String?
    let nonce: String?
    let requestHash: String?
    let appVersion: String?
    let deviceToken: String?

    init(_ json: JSON) throws {
        guard let id = json["jti"].string, (1...Self.maximumIDSize).contains(id.utf8.count), json["iat"].isNumber
        else { throw Malformed("it needs a jti of at most \(Self.maximumIDSize) bytes and an iat") }
        self.id = id
        method = json["htm"].string ?? ""
        url = json["htu"].string ?? ""
        tokenHash = json["ath"].string
        nonce = try Self.optionalText("nonce", in: json)
        requestHash = try Self.optionalText("rh", in: json)
        deviceToken = json["device_token"].string
        // A version that cannot be read is unknown, which locks nobody out.
        let version = json["app_version"].string?.trimmed ?? json["app_version"].int.map(String.init)
        appVersion = version.flatMap { (1...32).contains($0.utf8.count) ? $0.printable : nil }
    }

    private static func optionalText(_ name: String, in json: JSON) throws -> String? {
        switch json[name] {
        case .null: nil
        case .string(let text): text
        default: throw Malformed("its \(name) is not text")
        }
    }
}

/// Checks proofs, and remembers the keys of one loop's clients.
package final class ProofVerifier {
    private static let maximumSize: Int = 16 << 10
    /// An imported key takes about 3 KiB, and importing it again costs far less than one verification.
    private static let cacheSize: Int = 8000

    /// By the header of the proof that carries the key.
    private var keys: BoundedCache<Fingerprint, ProofKey> = BoundedCache(capacity: ProofVerifier.cacheSize)

    package init() {}

    /// Nil if the request has no proof. With `token`, the proof must be by its key and name it.
    func proof(of context: RequestContext, token: Token?) throws(Failure) -> Proof? {
        let own = try context.singleHeader("x-attest-dpop", else: .proofInvalid)
        guard let compact = own == nil ? try context.singleHeader("dpop", else: .proofInvalid) : own else { return nil }
        let jws = try reading {
            guard compact.count <= Self.maximumSize else { throw Malformed("it is too long") }
            return try JWS(compact)
        }
        let header = Fingerprint(of: jws.headerSegment)
        let known = keys.value(for: header)
        let key = try reading { try known ?? ProofKey(header: jws.header()) }
        if let token, token.keyThumbprint != key.thumbprint {
            throw Failure(
                .proofInvalid, "wrong_key", "expected a proof by key \(token.keyThumbprint), saw \(key.thumbprint)")
        }
        let claims = try reading { try ProofClaims(jws.payload()) }
        try checkTarget(claims, of: context, token: token)
        guard jws.isSigned(by: key.verifier) else {
            throw Failure(.proofInvalid, "bad_signature", "expected a signature by the proof's own key, saw another")
        }
        // Only keys that hold a token are worth remembering.
        if known == nil, token != nil { keys.insert(key, for: header) }
        return Proof(key: key, claims: claims)
    }

    private func reading<Value>(_ read: () throws -> Value) throws(Failure) -> Value {
        do { return try read() } catch { throw Failure(.proofInvalid, "malformed", "expected a DPoP proof: \(error)") }
    }

    private func checkTarget(_ claims: ProofClaims, of context: RequestContext, token: Token?) throws(Failure) {
        guard claims.method == context.request.method else {
            throw Failure(
                .proofInvalid, "htm", "expected htm \(context.request.method), saw \(claims.method.clipped())")
        }
        let expected = ExpectedURL(for: context.request, publicURLs: context.snapshot.policy.publicURLs)
        guard expected.matches(claims.url) else {
            throw Failure(
                .proofInvalid, "htu", "expected htu \(expected), saw \(claims.url.prefix { $0 != "?" }.clipped())")
        }
        if let token, claims.tokenHash != token.hash, claims.tokenHash?.base64Decoded?.base64URL != token.hash {
            throw Failure(.proofInvalid, "ath", "expected ath to be the hash of this token, saw another or none")
        }
    }
}
