/// Makes proofs with one session key.
struct Signer: Sendable {
    /// The key's handle no longer works, as after a restore to another device.
    struct DeadKey: Error {}

    let thumbprint: String
    private let keys: any AttestGateKeys
    let handle: Data
    private let header: String

    init(_ handle: Data, keys: any AttestGateKeys) throws {
        guard let point = try? keys.publicKey(of: handle), point.count == 65 else { throw DeadKey() }
        let jwk = Self.jwk(of: point)
        self.keys = keys
        self.handle = handle
        thumbprint = keys.sha256(try Data(json: jwk)).base64URL
        header = try Data(json: ["typ": "dpop+jwt", "alg": "ES256", "jwk": jwk]).base64URL
    }

    var works: Bool { (try? keys.sign(Data([0]), with: handle)) != nil }

    /// A signer that has just been seen to work: for `handle` if that still does, and otherwise for a new key.
    static func working(_ handle: Data?, keys: any AttestGateKeys) throws -> Signer {
        if let handle, (try? keys.sign(Data([0]), with: handle)) != nil { return try Signer(handle, keys: keys) }
        do {
            let fresh = try keys.makeKey()
            _ = try keys.sign(Data([0]), with: fresh)
            return try Signer(fresh, keys: keys)
        } catch { throw Failure.device("keystore", error) }
    }

    static func jwk(of point: Data) -> [String: String] {
        [
            "crv": "P-256", "kty": "EC", "x": Data(point.dropFirst().prefix(32)).base64URL,
            "y": Data(point.suffix(32)).base64URL,
        ]
    }

    /// A proof's middle segment: these claims, and those that every proof has.
    static func payload(method: String, url: URL, claims: [String: Any], at date: Date) throws -> String {
        let url = (url.origin ?? "") + url.encodedPath
        let usual: [String: Any] = [
            "jti": UUID().uuidString, "htm": method, "htu": url, "iat": Int(date.timeIntervalSince1970),
        ]
        return try Data(json: usual.merging(claims) { $1 }).base64URL
    }

    func proof(method: String, url: URL, claims: [String: Any], at date: Date) throws -> String {
        let input = header + "." + (try Self.payload(method: method, url: url, claims: claims, at: date))
        guard let signature = try? keys.sign(input.data, with: handle) else { throw DeadKey() }
        return input + "." + signature.base64URL
    }
}
