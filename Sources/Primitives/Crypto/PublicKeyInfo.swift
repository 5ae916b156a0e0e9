/// Writes the DER SubjectPublicKeyInfo that OpenSSL reads.
enum PublicKeyInfo {
    struct Curve {
        let name: String
        let algorithm: JWSAlgorithm
        /// Of a coordinate, in bytes.
        let size: Int
        /// All that comes before the coordinates.
        let prefix: Bytes

        fileprivate init(_ name: String, _ algorithm: JWSAlgorithm, size: Int, id: ObjectID) {
            self.name = name
            self.algorithm = algorithm
            self.size = size
            let kind =
                DER.element([6], ObjectID(stringLiteral: "1.2.840.10045.2.1").encoded) + DER.element([6], id.encoded)
            let point: Bytes = [0, 4] + Bytes(zeros: 2 * size)
            prefix = Bytes(DER.element([0x30], DER.element([0x30], kind) + DER.element([3], point)).dropLast(2 * size))
        }
    }

    static let curves: [Curve] = [
        Curve("P-256", .es256, size: 32, id: "1.2.840.10045.3.1.7"),
        Curve("P-384", .es384, size: 48, id: "1.3.132.0.34"),
        Curve("P-521", .es512, size: 66, id: "1.3.132.0.35"),
    ]
    private static let rsaAlgorithm: Bytes = Bytes(hex: "300d06092a864886f70d0101010500") ?? []
    private static let ed25519Prefix: Bytes = Bytes(hex: "302a300506032b6570032100") ?? []

    /// Nil for another kind of key. A number is read as a number, with however many leading zeros.
    static func of(jwk: JSON) -> Bytes? {
        func number(_ name: String) -> ByteSlice? { jwk[name].string?.base64Decoded?.drop { $0 == 0 } }
        if jwk["n"] == .null, jwk["x"] == .null {
            return jwk["x5c"].strings.first?.wrappedBase64Decoded.flatMap { try? Certificate(der: $0).publicKeyInfo }
        }
        switch jwk["kty"].string {
        case "RSA":
            guard let modulus = number("n"), let exponent = number("e") else { return nil }
            return of(pkcs1: integers([modulus, exponent]))
        case "OKP" where jwk["crv"].string == "Ed25519":
            guard let point = jwk["x"].string?.base64Decoded, point.count == 32 else { return nil }
            return ed25519Prefix + point
        case "EC":
            guard let curve = curves.first(where: { $0.name == jwk["crv"].string }), let x = number("x"),
                let y = number("y"), max(x.count, y.count) <= curve.size
            else { return nil }
            return curve.prefix + [x, y].flatMap { Bytes(zeros: curve.size - $0.count) + Bytes($0) }
        default: return nil
        }
    }

    static func of(pkcs1 key: Bytes) -> Bytes { DER.element([0x30], rsaAlgorithm + DER.element([3], [0] + key)) }

    /// A sequence of numbers, as in an RSA key or an ECDSA signature.
    static func integers(_ numbers: [ByteSlice]) -> Bytes {
        let encoded = numbers.flatMap { number -> Bytes in
            let digits = Bytes(number.drop { $0 == 0 })
            return DER.element([2], (digits.first ?? 0x80) < 0x80 ? digits : [0] + digits)
        }
        return DER.element([0x30], encoded)
    }
}
