import Gateway
import Net
import Primitives

/// Notes each call in the trace of the request that it is made for. The vendor is told nothing of the trace.
package struct TracedVendors: VendorClient {
    private let vendors: any VendorClient

    package init(_ vendors: any VendorClient) { self.vendors = vendors }

    package func send(_ request: VendorRequest) async throws(SocketError) -> VendorReply {
        guard let trace = Trace.current, let url = HTTPURL(request.url) else { return try await vendors.send(request) }
        let start = monotonicMicroseconds()
        var status: Int?
        defer {
            let method = request.body == nil ? "GET" : "POST"
            trace.add(Trace.VendorCall(method: method, url: url, time: start...monotonicMicroseconds(), status: status))
        }
        let reply = try await vendors.send(request)
        status = reply.status
        return reply
    }
}
