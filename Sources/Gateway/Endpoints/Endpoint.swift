import HTTP
import Policy
import Primitives

/// Something that the gateway answers itself.
package protocol Endpoint {
    func answer(_ context: RequestContext, _ record: inout RequestRecord) async throws(Failure) -> Response
}

/// An endpoint with a path of its own.
package protocol PathEndpoint: Endpoint {
    var path: String { get }
    var methods: [String] { get }
}

extension PathEndpoint {
    package var methods: [String] { ["POST"] }

    package func reply(_ json: JSON, cacheControl: String = "no-store") -> Response {
        var response = Response(json: json)
        response.headers.add("Cache-Control", cacheControl)
        return response
    }
}
