import HTTP
import Policy
import Primitives

/// A session key, as a proof's header states it.
package final class ProofKey {
    package let publicKey: P256PublicKey
    package private(set) var thumbprint: String
    /// Of the header that it was read from.
    let header: Fingerprint

    init(of proof: PresentedProof) throws {
        let json = try proof.jws.header()
        guard json["typ"].string == "dpop+jwt" else { throw Malformed("its type is not dpop+jwt") }
        guard let key = P256PublicKey(jwk: json["jwk"]) else { throw Malformed("its jwk is not a public P-256 key") }
        publicKey = key
        thumbprint = key.thumbprint
        header = proof.header
    }

    /// Lets the token that names this key remember it, so that the same header is not read again.
    func attach(to token: Token) {
        // The two are equal, and one copy is enough.
        thumbprint = token.keyThumbprint
        token.proofKey = self
    }
}

/// An RFC 9449 proof whose signature, method and URL hold. Its `jti` has not been spent.
struct Proof {
    let key: ProofKey
    let nonce: String?
    let requestHash: String?
    /// The `epk` claim, by which the client asks for a seal key.
    let ephemeralKey: JSON
    /// The build number that the client states.
    let appVersion: String?
    /// Apple's DeviceCheck token.
    let deviceToken: String?
    private let id: String

    init(key: ProofKey, claims: ProofClaims) {
        self.key = key
        ephemeralKey = claims.ephemeralKey
        nonce = claims.nonce
        requestHash = claims.requestHash
        appVersion = claims.appVersion
        deviceToken = claims.deviceToken
        id = claims.id
    }

    var replayName: String { Self.replayName(of: id, byKey: key.thumbprint) }

    /// What the store remembers: the same `jti` under another key is another proof.
    static func replayName(of id: String, byKey thumbprint: String) -> String {
        let digest = Fingerprint {
            $0.add(text: thumbprint)
            $0.add(text: id)
        }
        return digest.withSpan { $0.extracting(first: 16).base64URL }
    }

    /// The `rh` of a request.
    static func requestHash(of request: RequestHead, body: [ByteSlice]) -> Fingerprint {
        Fingerprint {
            $0.add(text: request.method)
            $0.add(text: "\n")
            $0.add(bytes: request.target)
            $0.add(text: "\n")
            if let login = request.headers.joined("authorization") { $0.add(bytes: login) }
            $0.add(text: "\n")
            for piece in body { $0.add(bytes: piece) }
        }
    }
}
