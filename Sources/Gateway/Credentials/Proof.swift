import HTTP
import Net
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
    static let maximumSize: Int = 16 << 10
    static let maximumIDSize: Int = 256

    let key: ProofKey
    let nonce: String?
    let requestHash: String?
    private let id: String

    /// What the store remembers: the same `jti` under another key is another proof.
    var replayName: String {
        var both = Bytes()
        both.reserveCapacity(96)
        both.add(text: key.thumbprint)
        both.add(text: id)
        return both.sha256.prefix(16).base64URL
    }

    /// With `token`, the proof must be by its key and name it.
    init(_ compact: ByteSlice, of visit: Visit, token: Token?, keys: inout BoundedCache<Fingerprint, ProofKey>) throws {
        do {
            guard compact.count <= Self.maximumSize else { throw Malformed("it is too long") }
            let jws = try JWS(compact)
            let header = Fingerprint(of: jws.headerSegment)
            let known = keys.value(for: header)
            key = try known ?? ProofKey(header: jws.header())
            if let token, token.keyThumbprint != key.thumbprint {
                throw Refusal(
                    .proofInvalid, "wrong_key", "expected a proof by key \(token.keyThumbprint), saw \(key.thumbprint)")
            }
            let claims = try jws.payload()
            guard let id = claims["jti"].string, (1...Self.maximumIDSize).contains(id.utf8.count),
                claims["iat"].isNumber
            else { throw Malformed("it needs a jti of at most \(Self.maximumIDSize) bytes and an iat") }
            self.id = id
            nonce = try Self.optional("nonce", in: claims)
            requestHash = try Self.optional("rh", in: claims)
            try Self.checkTarget(claims, of: visit, token: token)
            guard jws.isSigned(by: key.verifier) else {
                throw Refusal(
                    .proofInvalid, "bad_signature", "expected a signature by the proof's own key, saw another")
            }
            // Only keys that hold a token are worth remembering.
            if known == nil, token != nil { keys.insert(key, for: header) }
        } catch let error as Malformed {
            throw Refusal(.proofInvalid, "malformed", "expected a DPoP proof: \(error)")
        }
    }

    private static func optional(_ name: String, in claims: JSON) throws -> String? {
        switch claims[name] {
        case .null: nil
        case .string(let text): text
        default: throw Malformed("its \(name) is not text")
        }
    }

    private static func checkTarget(_ claims: JSON, of visit: Visit, token: Token?) throws {
        let method = claims["htm"].string ?? ""
        let url = claims["htu"].string ?? ""
        guard method == visit.request.method else {
            throw Refusal(.proofInvalid, "htm", "expected htm \(visit.request.method), saw \(method.clipped())")
        }
        let expected = ExpectedURL(for: visit.request, publicURLs: visit.configuration.policy.publicURLs)
        guard expected.matches(url) else {
            throw Refusal(.proofInvalid, "htu", "expected htu \(expected), saw \(url.prefix { $0 != "?" }.clipped())")
        }
        if let token, case let hash = claims["ath"].string, hash != token.hash,
            hash?.base64Decoded?.base64URL != token.hash
        {
            throw Refusal(.proofInvalid, "ath", "expected ath to be the hash of this token, saw another or none")
        }
    }

    /// The `rh` of a request.
    static func requestHash(of request: RequestHead, body: Bytes) -> Bytes {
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

extension Visit {
    /// The request's proof as it was sent, if it has one.
    func proofText() throws -> ByteSlice? {
        try request.headers.single("x-attest-dpop", else: .proofInvalid)
            ?? request.headers.single("dpop", else: .proofInvalid)
    }
}
