import HTTP
import Policy

/// The public session keys, with which an upstream can check a token.
package struct KeysEndpoint: PathEndpoint {
    package let path: String = "/attest/v1/jwks.json"
    package let methods: [String] = ["GET", "HEAD"]

    private let response: Response

    package init(_ keys: TokenKeys) { response = Response(reply: keys.jwks, cacheControl: "max-age=60") }

    package func answer(_ context: RequestContext, _ record: inout RequestRecord) async throws(Failure) -> Response {
        response
    }
}
