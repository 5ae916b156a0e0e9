import Primitives

/// Thirty-two random bytes that serve one purpose, once.
struct Challenge {
    enum Purpose: String {
        case enroll, session, request
        /// For `/apple/attest`, which calls it a session id.
        case signedRequests = "init"
    }

    let purpose: Purpose
    /// As the client was given it.
    let text: String

    init(newFor purpose: Purpose) {
        self.purpose = purpose
        text = Bytes.random(32).base64URL
    }

    init(_ given: String?, for purpose: Purpose) throws {
        guard let bytes = given?.base64Decoded, bytes.count == 32 else {
            throw Refusal(
                .challengeInvalid, "malformed",
                "expected a \(purpose.rawValue) challenge, saw \(given?.clipped() ?? "none")")
        }
        self.purpose = purpose
        text = bytes.base64URL
    }

    init(of proof: Proof, for purpose: Purpose) throws { try self.init(proof.nonce, for: purpose) }

    /// The purpose is part of the name, so presenting a challenge for another consumes nothing.
    var name: String { purpose.rawValue + ":" + text }
}

/// What platform evidence must cover.
struct Binding {
    let challenge: Challenge
    let key: ProofKey
    /// Apple's `clientDataHash`, and the bytes of Play's `nonce` or `requestHash`.
    let hash: Bytes

    init(_ challenge: Challenge, key: ProofKey, requestHash: Bytes? = nil) {
        let parts = [challenge.purpose.rawValue, challenge.text, key.thumbprint, requestHash?.base64URL].compactMap {
            $0
        }
        self.challenge = challenge
        self.key = key
        hash = parts.joined(separator: ".").sha256
    }

    /// A key is attested as it is made, so its challenge cannot name it.
    var keyAttestationChallenge: Bytes { "enroll.\(challenge.text)".sha256 }
}

extension Worker {
    func consume(_ challenge: Challenge) async throws {
        guard try await store.consumeChallenge(challenge.name) else {
            throw Refusal(
                .challengeInvalid, "not_live",
                "expected a live \(challenge.purpose.rawValue) challenge, saw one that is unknown, used, expired or of an earlier epoch"
            )
        }
    }
}
