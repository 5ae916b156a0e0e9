/// A compact JSON Web Encryption to a P-256 key, with `ECDH-ES` and `A256GCM`.
package enum JWE {
    package static func encrypt(_ plain: Bytes, to recipient: P256PublicKey) throws -> String {
        let own = try AgreementKey()
        let header = JSON.of(["alg": "ECDH-ES", "enc": "A256GCM", "epk": own.publicKey.jwk]).encoded.base64URL
        let key = contentKey(from: try own.sharedSecret(with: recipient))
        let iv = Bytes.random(12)
        guard let (sealed, tag) = AES256.seal(plain, key: key, iv: iv, header: header.bytes) else {
            throw Malformed("OpenSSL cannot encrypt")
        }
        return [header, "", iv.base64URL, sealed.base64URL, tag.base64URL].joined(separator: ".")
    }

    package static func decrypt(_ compact: String, with own: AgreementKey) throws -> Bytes {
        let segments = compact.pieces(".")
        guard segments.count == 5, segments[1].isEmpty, let iv = segments[2].strictBase64URLDecoded,
            let sealed = segments[3].strictBase64URLDecoded, let tag = segments[4].strictBase64URLDecoded
        else { throw Malformed("not a compact JWE with direct key agreement") }
        let header = try JWS.object(in: segments[0].slice)
        guard header["alg"].string == "ECDH-ES", header["enc"].string == "A256GCM",
            let sender = P256PublicKey(jwk: header["epk"])
        else { throw Malformed("the JWE is not ECDH-ES with A256GCM on P-256") }
        let key = contentKey(from: try own.sharedSecret(with: sender))
        guard let plain = AES256.open(sealed, tag: tag, key: key, iv: iv, header: segments[0].bytes) else {
            throw Malformed("the JWE is for another key")
        }
        return plain
    }

    /// RFC 7518, 4.6.2: round one, the secret, the algorithm's name, two empty parties, and the key's size in bits.
    private static func contentKey(from secret: Bytes) -> Bytes {
        func word(_ value: UInt64) -> Bytes { Bytes(bigEndian: value, count: 4) }
        let parts: [Bytes] = [word(1), secret, word(7), "A256GCM".bytes, word(0), word(0), word(256)]
        return Bytes(parts.joined()).sha256
    }
}
