/// Why App Attest evidence was refused.
public enum AppAttestRejection: Error, Equatable, Sendable, CustomStringConvertible {
    /// The evidence does not follow its format, or is too large.
    case malformed(String)
    /// The certificates do not sign each other, or are out of date.
    case untrustedChain(String)
    /// No trusted root signed the intermediate certificate, whose SHA-256 digest this is.
    case unknownRoot(intermediate: Bytes)
    /// A signature or key is of an algorithm that this version cannot check.
    case unknownAlgorithm(String)
    /// The evidence is genuine, but was made for other client data.
    case nonceMismatch
    /// The credential in the authenticator data is not the key that Apple certified.
    case keyMismatch
    /// `claimed` is the App ID that Apple wrote in the certificate, when there is one.
    case wrongApp(expected: [String], claimed: String?)
    /// An attestation's counter must be zero.
    case counterNotZero(UInt32)
    /// The AAGUID, given in hex, names neither production nor development.
    case unknownEnvironment(String)
    /// The assertion is not signed by this key over this client data.
    case badSignature
    /// The assertion is a replay, or came after a later one.
    case counterNotIncreasing(stored: UInt32, seen: UInt32)
    /// The receipt is unreadable, or Apple did not sign it.
    case receiptInvalid(String)
    /// The receipt is genuine, but belongs to another app, key or attestation.
    case receiptMismatch(String)
    /// The receipt is too old, or lies too far in the future.
    case receiptStale(created: Timestamp, now: Timestamp)

    /// A stable name for logs and metrics.
    public var reason: String {
        switch self {
        case .malformed: "malformed"
        case .untrustedChain: "untrusted_chain"
        case .unknownRoot: "unknown_root"
        case .unknownAlgorithm: "unknown_algorithm"
        case .nonceMismatch: "nonce_mismatch"
        case .keyMismatch: "key_mismatch"
        case .wrongApp: "wrong_app"
        case .counterNotZero: "counter_not_zero"
        case .unknownEnvironment: "unknown_environment"
        case .badSignature: "bad_signature"
        case .counterNotIncreasing: "counter_not_increasing"
        case .receiptInvalid: "receipt_invalid"
        case .receiptMismatch: "receipt_mismatch"
        case .receiptStale: "receipt_stale"
        }
    }

    /// What was expected and what was seen, for an operator.
    public var description: String {
        switch self {
        case .malformed(let why), .untrustedChain(let why): why
        case .unknownRoot: "the chain does not end at a trusted root"
        case .unknownAlgorithm(let name): "the evidence uses the unknown algorithm \(name)"
        case .nonceMismatch: "expected a nonce over this client data hash, saw one over other data"
        case .keyMismatch: "expected the credential to be the certified key, saw another"
        case .wrongApp(let expected, let claimed):
            "expected App ID \(expected.joined(separator: " or ")), saw \(claimed ?? "another")"
        case .counterNotZero(let seen): "expected counter 0, saw \(seen)"
        case .unknownEnvironment(let seen): "expected a production or development AAGUID, saw \(seen)"
        case .badSignature: "expected a signature by the enrolled key over this client data, saw another"
        case .counterNotIncreasing(let stored, let seen): "expected a counter above \(stored), saw \(seen)"
        case .receiptInvalid(let why): "the receipt is invalid: \(why)"
        case .receiptMismatch(let field): "the receipt is for another \(field)"
        case .receiptStale(let created, let now): "expected a receipt made near \(now), saw one made at \(created)"
        }
    }

    /// Runs a parser, and turns its complaint into a rejection.
    static func reading<Value>(
        as wrap: (String) -> Self = malformed, _ parse: () throws -> Value
    ) throws(AppAttestRejection) -> Value {
        do { return try parse() } catch { throw error as? Self ?? wrap("\(error)") }
    }
}
