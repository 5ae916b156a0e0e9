import Primitives

/// What platform evidence must cover.
package struct Binding {
    package let challenge: Challenge
    package let key: ProofKey
    /// Of the purpose, the challenge, the key and any request.
    package let hash: Bytes

    init(_ challenge: Challenge, key: ProofKey, requestHash: Bytes? = nil) {
        let parts: [String?] = [challenge.purpose.rawValue, challenge.text, key.thumbprint, requestHash?.base64URL]
        self.challenge = challenge
        self.key = key
        hash = parts.compactMap { $0 }.joined(separator: ".").sha256
    }
}
