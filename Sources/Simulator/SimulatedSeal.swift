import Primitives

/// The seal that came with a token, as a client holds it.
package struct SimulatedSeal {
    /// The token reply had no seal.
    package struct NotOffered: Error, CustomStringConvertible {
        package let description: String =
            "the gateway offers no seal; add `sealed_methods: [GET]` to `session` in its policy"
    }

    package static let header: JSON = .of(["typ": "sealed+jwt", "alg": "HS256"])

    package var key: Bytes
    package let methods: [String]

    package init(key: Bytes, methods: [String] = []) {
        self.key = key
        self.methods = methods
    }

    /// Reads the `seal` member of a token reply.
    init(_ offer: JSON, openingWith recipient: AgreementKey) throws {
        self.init(key: try JWE.decrypt(offer["key"].string ?? "", with: recipient), methods: offer["methods"].strings)
    }

    package func proof(header: JSON = SimulatedSeal.header, payload: JSON) -> String {
        let input = header.encoded.base64URL + "." + payload.encoded.base64URL
        return input + "." + input.hmacSHA256(key: key).base64URL
    }
}
