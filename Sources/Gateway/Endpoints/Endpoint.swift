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
}

extension Response {
    /// An endpoint's answer.
    package init(reply json: JSON, cacheControl: String = "no-store") {
        self.init(json: json)
        headers.add("Cache-Control", cacheControl)
    }
}
