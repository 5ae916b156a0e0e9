/// The public keys that an issuer has published.
package struct KeySet: Sendable {
    /// A key of the set that checks no signature.
    package struct Skipped: Sendable, CustomStringConvertible {
        package let id: String?
        package let reason: String
        /// It was never meant to.
        package let isForEncryption: Bool

        package var description: String {
            "the key \(id?.clipped(to: 64).printable ?? "with no kid") is skipped: \(reason)"
        }
    }

    package static let maximumCount: Int = 100

    package private(set) var keys: [VerificationKey] = []
    package private(set) var skipped: [Skipped] = []

    package init() {}

    /// Reads a JSON Web Key Set, or Google's other form, an object of PEM texts by `kid`. Some key must be usable.
    package init(json bytes: Bytes) throws {
        let json = try JSON(parsing: bytes)
        if let other = json["jwks_uri"].string {
            throw Malformed(
                "this is a discovery document; set `jwks_url` to its jwks_uri, \(other.clipped().printable)")
        }
        let listed = json["keys"].array ?? []
        let texts = json["keys"].array == nil ? json.members ?? [] : []
        guard json["keys"].array != nil || texts.contains(where: { $0.value.string?.hasPrefix("-----BEGIN") == true })
        else { throw Malformed("not a JSON Web Key Set") }
        guard listed.count + texts.count <= Self.maximumCount else {
            throw Malformed("the key set has more than \(Self.maximumCount) keys")
        }
        for jwk in listed {
            add(jwk["kid"].string, isForEncryption: jwk["use"].string == "enc") { try Self.key(jwk: jwk) }
        }
        for text in texts {
            add(text.name) { try VerificationKey(info: Self.infos(inPEM: text.value.string ?? "")[0], id: text.name) }
        }
        guard keys.isEmpty else { return }
        let reasons = skipped.prefix(3).map { "; \($0)" }.joined()
        throw Malformed("the key set has no signing key that is \(VerificationKey.kinds)" + reasons)
    }

    /// The public keys in PEM text, and those of its certificates. Each must be usable.
    package init(pem text: String) throws { keys = try Self.infos(inPEM: text).map { try VerificationKey(info: $0) } }

    private mutating func add(_ id: String?, isForEncryption: Bool = false, _ read: () throws -> VerificationKey) {
        do { keys.append(try read()) } catch {
            skipped.append(Skipped(id: id, reason: "\(error)".printable, isForEncryption: isForEncryption))
        }
    }

    private static func key(jwk: JSON) throws -> VerificationKey {
        guard jwk["d"] == .null else { throw Malformed("its private part is published, so it proves nothing") }
        guard jwk["use"] == .null || jwk["use"].string == "sig",
            jwk["key_ops"] == .null || jwk["key_ops"].strings.contains("verify")
        else { throw Malformed("it is not for checking signatures") }
        guard let info = PublicKeyInfo.of(jwk: jwk) else {
            let kind = [jwk["kty"], jwk["crv"]].compactMap(\.string).joined(separator: " ").clipped(to: 32)
            throw Malformed("it is \(kind.isEmpty ? "no JWK" : kind), and not a sound key of \(VerificationKey.kinds)")
        }
        let algorithm = jwk["alg"] == .null ? nil : jwk["alg"].string ?? jwk["alg"].serialized
        return try VerificationKey(info: info, id: jwk["kid"].string, algorithm: algorithm)
    }

    private static func infos(inPEM text: String) throws -> [Bytes] {
        let infos =
            try PEM.blocks("PUBLIC KEY", in: text)
            + PEM.blocks("RSA PUBLIC KEY", in: text).map(PublicKeyInfo.of(pkcs1:))
            + Certificate.all(inPEM: text).map(\.publicKeyInfo)
        guard !infos.isEmpty else { throw Malformed("there is no PEM public key or certificate") }
        return infos
    }
}
