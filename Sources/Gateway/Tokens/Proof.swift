import HTTP
import Policy
import Primitives

/// A session key, as a proof's header states it.
final class ProofKey {
    let publicKey: P256PublicKey
    private(set) var thumbprint: String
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
        var both = Bytes()
        both.reserveCapacity(96)
        both.add(text: thumbprint)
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
package struct ProofClaims {
    static let maximumIDSize: Int = 256

    let id: String
    let method: String
    let url: String
    let tokenHash: String?
    package let ephemeralKey: JSON
    let nonce: String?
    let requestHash: String?
    package let appVersion: String?
    let deviceToken: String?

    package init(_ json: JSON) throws {
        guard let id = json["jti"].string, (1...Self.maximumIDSize).contains(id.utf8.count), json["iat"].isNumber
        else { throw Malformed("it needs a jti of at most \(Self.maximumIDSize) bytes and an iat") }
        self.id = id
        method = json["htm"].string ?? ""
        url = json["htu"].string ?? ""
        tokenHash = json["ath"].string
        ephemeralKey = json["epk"]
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
