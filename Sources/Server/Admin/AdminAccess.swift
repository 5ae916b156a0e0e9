import HTTP
import Policy
import Primitives

extension Policy.Admin {
    /// Why a request for anything but a health check is turned away.
    func refusal(of request: RequestHead) -> Response? {
        let headers = request.headers
        let host = request.host.text.lowercased()
        // A browser says where a request comes from. Following a link to the page itself is harmless.
        let isLink =
            request.method == "GET" && request.path.text == "/" && headers["sec-fetch-dest"]?.text == "document"
        let site = headers["sec-fetch-site"]?.text ?? "none"
        guard isLink || site == "none" || site == "same-origin",
            headers["origin"].map({ ["http://" + host, "https://" + host].contains($0.text.lowercased()) }) ?? true
        else { return .problem(403, "requests from other origins are refused") }

        guard let token else {
            guard listen.isLoopback else { return .problem(403, "set admin.token to use this off loopback") }
            // Another site's name can be made to resolve to loopback, but it still shows here.
            let isLocal = HostPort(host, defaultPort: 80)?.isLoopback == true
            return isLocal ? nil : .problem(403, "use localhost or a loopback address")
        }
        if Self.secret(in: headers["authorization"] ?? [])?.equalsSecret(token) == true { return nil }
        var response = Response.problem(401, "send the admin token as a bearer token, or as the password")
        response.headers.add("WWW-Authenticate", "Basic realm=\"attestgate\"")
        return response
    }

    private static func secret(in authorization: ByteSlice) -> String? {
        if authorization.startsIgnoringCase(with: "bearer ") { return authorization.dropFirst(7).trimmed.text }
        return authorization.startsIgnoringCase(with: "basic ")
            ? authorization.dropFirst(6).base64Decoded?.text.cut(at: ":")?.after : nil
    }
}

extension Response {
    static func problem(_ status: Int, _ message: String) -> Response {
        Response(status: status, json: .of(["error": message]))
    }
}
