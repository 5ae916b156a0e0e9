import HTTP
import Policy

/// The public session keys, with which an upstream can check a token.
package struct KeysEndpoint: PathEndpoint {
    package let path: String = "/attest/v1/jwks.json"
    package let methods: [String] = ["GET", "HEAD"]

    private let keys: TokenKeys

    package init(_ keys: TokenKeys) { self.keys = keys }

    package func answer(_ context: RequestContext, _ record: inout RequestRecord) async throws(Failure) -> Response {
        reply(keys.jwks, cacheControl: "max-age=60")
    }
}
