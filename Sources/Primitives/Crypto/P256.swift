import COpenSSL

/// A P-256 public key as its 65-byte uncompressed point. Whether it lies on the curve is checked when it is used.
public struct P256PublicKey: Hashable, Sendable {
    /// The byte 4, and then the X and Y coordinates.
    public let point: Bytes

    private static let infoPrefix: Bytes = Bytes(hex: "3059301306072a8648ce3d020106082a8648ce3d030107034200") ?? []

    /// Nil unless `point` has 65 bytes and starts with 4.
    public init?(point: Bytes) {
        guard point.count == 65, point[0] == 4 else { return nil }
        self.point = point
    }

    /// Reads a DER SubjectPublicKeyInfo.
    public init?(der: Bytes) {
        guard der.starts(with: Self.infoPrefix) else { return nil }
        self.init(point: Bytes(der.dropFirst(Self.infoPrefix.count)))
    }

    /// Reads a public JWK; one that holds a private part is refused.
    package init?(jwk: JSON) {
        guard jwk["kty"].string == "EC", jwk["crv"].string == "P-256", jwk["d"] == .null,
            let x = jwk["x"].string?.base64Decoded, let y = jwk["y"].string?.base64Decoded, x.count == 32
        else { return nil }
        var point = Bytes()
        // A worker keeps one for each active install, and a sum would take more room.
        point.reserveCapacity(65)
        for part in [[4], x, y] { point += part }
        self.init(point: point)
    }

    /// The DER SubjectPublicKeyInfo.
    public var der: Bytes { Self.infoPrefix + point }

    package var isOnCurve: Bool { PublicKey(self) != nil }
    package var x: Bytes { Bytes(point[1...32]) }
    package var y: Bytes { Bytes(point[33...]) }

    /// The members in the order that RFC 7638 hashes them.
    package var jwk: JSON { .of(["crv": "P-256", "kty": "EC", "x": x.base64URL, "y": y.base64URL]) }

    /// The RFC 7638 thumbprint.
    public var thumbprint: String { jwk.encoded.sha256.base64URL }
}

/// A P-256 key made ready for many verifications. For one thread at a time.
package final class P256Verifier {
    private let context: OpaquePointer

    /// Nil when the point is not on the curve.
    package init?(_ key: P256PublicKey) {
        guard let imported = PublicKey(key), let context = EVP_PKEY_CTX_new_from_pkey(nil, imported.handle, nil)
        else { return nil }
        self.context = context
        guard succeeded(EVP_PKEY_verify_init(context)) else { return nil }
    }

    deinit { EVP_PKEY_CTX_free(context) }

    /// Checks ECDSA with SHA-256.
    package func verifies(der signature: Bytes, over message: some ByteSource) -> Bool {
        Fingerprint(of: message.slice).withSpan { digest in
            succeeded(
                digest.withUnsafeBufferPointer {
                    EVP_PKEY_verify(context, signature, signature.count, $0.baseAddress, 32)
                })
        }
    }

    /// The same for the 64-byte form that JOSE uses.
    package func verifies(raw signature: Bytes, over message: some ByteSource) -> Bool {
        signature.count == 64 && verifies(der: ECDSASignature.der(fromRaw: signature), over: message)
    }

    /// After a failure it holds some other key, and must not be used.
    fileprivate func replaceKey(with key: P256PublicKey) -> Bool {
        succeeded(EVP_PKEY_set1_encoded_public_key(EVP_PKEY_CTX_get0_pkey(context), key.point, key.point.count))
            && succeeded(EVP_PKEY_verify_init(context))
    }
}

/// Verifies with a different key each time, for a fifth of what making a `P256Verifier` costs. For one thread at a time.
package final class AnyP256Verifier {
    private var last: P256Verifier?

    package init() {}

    /// False also when the point is not on the curve.
    package func verifies(raw signature: Bytes, over message: ByteSlice, by key: P256PublicKey) -> Bool {
        if last?.replaceKey(with: key) != true { last = P256Verifier(key) }
        return last?.verifies(raw: signature, over: message) ?? false
    }
}

/// Converts between the two ways of writing a P-256 signature.
package enum ECDSASignature {
    /// Runs for every proof, and `i2d_ECDSA_SIG` takes seven times the instructions.
    static func der(fromRaw raw: Bytes) -> Bytes {
        var der: Bytes = [0x30, 0]
        der.reserveCapacity(72)
        for half in [raw[..<32], raw[32...]] {
            let digits = half.drop { $0 == 0 }
            let needsZero = digits.first.map { $0 >= 0x80 } ?? true
            der.append(2)
            der.append(UInt8(digits.count + (needsZero ? 1 : 0)))
            if needsZero { der.append(0) }
            der += digits
        }
        der[1] = UInt8(der.count - 2)
        return der
    }

    package static func raw(fromDER der: Bytes) throws -> Bytes {
        let signature = der.withUnsafeBufferPointer { buffer in
            var cursor = buffer.baseAddress
            return d2i_ECDSA_SIG(nil, &cursor, buffer.count)
        }
        defer { ECDSA_SIG_free(signature) }
        var r = Bytes(zeros: 32)
        var s = Bytes(zeros: 32)
        guard succeeded(signature == nil ? 0 : 1), BN_bn2binpad(ECDSA_SIG_get0_r(signature), &r, 32) == 32,
            BN_bn2binpad(ECDSA_SIG_get0_s(signature), &s, 32) == 32
        else { throw Malformed("not a P-256 signature") }
        return r + s
    }
}
