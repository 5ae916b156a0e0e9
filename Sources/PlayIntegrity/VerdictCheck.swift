/// Why a Play Integrity token or verdict was refused.
public enum PlayIntegrityRejection: Error, Equatable, Sendable, CustomStringConvertible {
    /// The token, the verdict or a key does not follow its format.
    case malformed(String)
    /// The token is encrypted or signed with an algorithm that this version cannot check.
    case unknownAlgorithm(String)
    /// The token does not open with the app's decryption key.
    case undecryptable
    /// The verdict is not signed by the app's verification key.
    case badSignature
    /// The nonce or request hash is for another request.
    case bindingMismatch
    /// The verdict is for another app.
    case wrongPackage(expected: String, seen: String)
    /// The app is signed with another certificate. Both lists hold SHA-256 digests.
    case wrongCertificate(expected: [Bytes], seen: [Bytes])
    /// The verdict is too old, or lies too far in the future.
    case stale(made: Timestamp, now: Timestamp)

    /// A stable name for logs and metrics.
    public var reason: String {
        switch self {
        case .malformed: "malformed"
        case .unknownAlgorithm: "unknown_algorithm"
        case .undecryptable: "undecryptable"
        case .badSignature: "bad_signature"
        case .bindingMismatch: "binding_mismatch"
        case .wrongPackage: "wrong_package"
        case .wrongCertificate: "wrong_certificate"
        case .stale: "verdict_stale"
        }
    }

    /// What was expected and what was seen, for an operator.
    public var description: String {
        switch self {
        case .malformed(let why): why
        case .unknownAlgorithm(let name): "the token uses the unknown algorithm \(name)"
        case .undecryptable: "the token does not open with this app's decryption key"
        case .badSignature: "the verdict is not signed by this app's verification key"
        case .bindingMismatch: "expected a nonce or request hash over this request, saw another or none"
        case .wrongPackage(let expected, let seen): "expected package \(expected), saw \(seen)"
        case .wrongCertificate(let expected, let seen):
            "expected signing certificate \(expected.map(\.hex)), saw \(seen.map(\.hex))"
        case .stale(let made, let now): "expected a verdict made near \(now), saw one made at \(made)"
        }
    }

    static func reading<Value>(_ parse: () throws -> Value) throws(PlayIntegrityRejection) -> Value {
        do { return try parse() } catch { throw .malformed("\(error)") }
    }
}

extension Verdict {
    /// Checks that the verdict is for this app and this request. Judging its labels is left to the caller.
    ///
    /// - Parameters:
    ///   - package: The app's package name.
    ///   - certificates: SHA-256 digests of the accepted app signing certificates.
    ///   - binding: The bytes that the app sent, base64url-encoded, as `nonce` or `requestHash`.
    ///   - now: The present time.
    ///   - maximumAge: How far from `now` the verdict's time may lie. A standard verdict may carry the time of
    ///     its warm-up, so freshness should come from a single-use challenge inside `binding`. Five minutes
    ///     into the future are always allowed, for a server whose clock is behind.
    /// - Throws: The first check that failed.
    public func check(
        package: String, certificates: [Bytes], binding: Bytes, at now: Timestamp, maximumAge: TimeSpan
    ) throws(PlayIntegrityRejection) {
        // Google pads a nonce on its way back, but returns a request hash untouched.
        guard nonce == binding || requestHash == binding.base64URL else { throw .bindingMismatch }
        if let other = [requestPackageName, packageName ?? package].first(where: { $0 != package }) {
            throw .wrongPackage(expected: package, seen: other.clipped())
        }
        // An app that Google did not evaluate has no digests; one that it recognises must have them.
        guard
            certificateDigests.isEmpty
                ? appRecognition != "PLAY_RECOGNIZED" : certificateDigests.contains(where: certificates.contains)
        else { throw .wrongCertificate(expected: certificates, seen: certificateDigests) }
        guard now - timestamp <= maximumAge, timestamp - now <= max(maximumAge, .clockSkew) else {
            throw .stale(made: timestamp, now: now)
        }
    }
}
