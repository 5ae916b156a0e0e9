import HTTP
import Primitives

/// One loop's way to an API.
package protocol UpstreamClient: AnyObject {
    /// Addresses that are thought healthy, and all of them.
    var health: (up: Int, all: Int) { get }

    func call(timeout: TimeSpan) -> any UpstreamCall
    /// Calls in flight finish; nothing is kept open afterwards.
    func retire()
}

/// One request to an API and its response, as `Relay` carries them. `finish` must follow.
package protocol UpstreamCall: AnyObject {
    var timeout: TimeSpan { get set }
    var filterTrailers: ((inout Headers) -> Void)? { get set }
    /// Some of the request may have reached the API.
    var hasBegun: Bool { get }

    func send(_ head: RequestHead, body: Relay.Body, for client: (any Exchange)?) async throws -> ResponseHead
    func deliver(_ head: ResponseHead, to client: any Exchange) async throws
    func cancel()
    func finish(for client: (any Exchange)?) async
    /// The same where it takes no waiting; false if `finish` is needed.
    func finishSoon(for client: (any Exchange)?) -> Bool
}

extension Relay: UpstreamCall {}

extension Upstream: UpstreamClient {
    package func call(timeout: TimeSpan) -> any UpstreamCall { Relay(to: self, timeout: timeout) }
}
