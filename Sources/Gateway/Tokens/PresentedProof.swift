import HTTP
import Policy
import Primitives

/// The proof that a request brings, signed or sealed, split but not yet believed.
struct PresentedProof {
    private static let maximumSize: Int = 16 << 10
    /// The two spellings that nearly all clients use, which then need no parsing.
    private static let usualSealedHeaders: [Fingerprint] = [
        #"{"typ":"sealed+jwt","alg":"HS256"}"#, #"{"alg":"HS256","typ":"sealed+jwt"}"#,
    ].map { (json: String) in Fingerprint(of: json.base64URL.slice) }

    let jws: JWS
    let header: Fingerprint

    /// Nil if the request has no proof.
    init?(in context: RequestContext) throws(Failure) {
        let own = try context.singleHeader("x-attest-dpop", else: .proofInvalid)
        guard let compact = own == nil ? try context.singleHeader("dpop", else: .proofInvalid) : own else { return nil }
        jws = try Self.reading {
            guard compact.count <= Self.maximumSize else { throw Malformed("it is too long") }
            return try JWS(compact)
        }
        header = Fingerprint(of: jws.headerSegment)
    }

    func isSealed(under token: Token) -> Bool {
        if token.proofKey?.header == header { return false }
        return Self.usualSealedHeaders.contains(header)
            || (try? jws.header(algorithm: "HS256"))?["typ"].string == "sealed+jwt"
    }

    /// The claims, if they name this request's method and URL, and any token.
    func claims(for context: RequestContext, token: Token?) throws(Failure) -> ProofClaims {
        let claims = try Self.reading { try ProofClaims(jws.payload()) }
        try check(claims, for: context, token: token)
        return claims
    }

    /// Out of line, where the claims are read without a copy.
    @inline(never)
    private func check(_ claims: borrowing ProofClaims, for context: RequestContext, token: Token?) throws(Failure) {
        guard claims.method == context.request.method else {
            throw Failure(
                .proofInvalid, "htm", "expected htm \(context.request.method), saw \(claims.method.clipped())")
        }
        let expected = ExpectedURL(for: context.request, publicURLs: context.snapshot.publicURLs)
        guard expected.matches(claims.url) else {
            throw Failure(
                .proofInvalid, "htu", "expected htu \(expected), saw \(claims.url.prefix { $0 != "?" }.clipped())")
        }
        if let token, !token.hash.isSpelled(inBase64: claims.tokenHash ?? "") {
            throw Failure(.proofInvalid, "ath", "expected ath to be the hash of this token, saw another or none")
        }
    }

    static func reading<Value>(_ read: () throws -> Value) throws(Failure) -> Value {
        do { return try read() } catch { throw Failure(.proofInvalid, "malformed", "expected a DPoP proof: \(error)") }
    }
}
