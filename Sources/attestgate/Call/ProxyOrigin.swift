import HTTP
import Primitives

/// The signing proxy's own origin. Any page that the developer has open can send to loopback, so only this one is served.
struct ProxyOrigin {
    private let url: HTTPURL
    private let gateway: SigningClient.Settings

    /// Nil if the request names another host, as after DNS rebinding, or another site's page made it.
    init?(of request: RequestHead, port: Int, gateway: SigningClient.Settings) {
        func isOwn(_ text: ByteSlice) -> Bool {
            guard let url = HTTPURL(text.text), case let host = url.endpoint.host else { return false }
            // A browser does not know [::ffff:127.0.0.1] for loopback, and so tells it no Sec-Fetch-Site.
            let isPlain = host == "::1" || !host.contains(":")
            return !url.isSecure && url.endpoint.isLoopback && isPlain && url.endpoint.port == port
        }
        let headers = request.headers
        let host = "http://" + request.host.text
        let sites = headers.values("sec-fetch-site")
        guard isOwn(host.slice), let url = HTTPURL(host), url.target.isEmpty else { return nil }
        guard headers.values("origin").allSatisfy(isOwn) else { return nil }
        // An image, a script or a link brings no Origin.
        guard sites.allSatisfy({ $0.text == "none" || $0.text == "same-origin" }) else { return nil }
        guard headers.values("referer").allSatisfy(isOwn) else { return nil }
        self.url = url
        self.gateway = gateway
    }

    /// So that the API's own check against forged requests sees its own site.
    func rewrite(request headers: inout Headers) {
        for name: StaticString in ["Origin", "Referer"] {
            headers.change(name) { gateway.origin + (HTTPURL($0)?.target ?? "") }
        }
    }

    /// So that the client's next request comes through the proxy too, with its cookies.
    func rewrite(reply headers: inout Headers, forBrowser isBrowser: Bool) {
        for name: StaticString in ["Location", "Content-Location"] { headers.change(name, local) }
        headers.change("Link") { links in
            links.pieces("<").map { $0.cut(at: ">").map { local($0) + ">" + $1 } ?? $0 }.joined(separator: "<")
        }
        headers.change("Set-Cookie") { cookie in
            let parts = cookie.pieces(";")
            // A browser counts loopback as secure, and needs the attribute on some cookies. Other clients do not.
            let kept = parts.dropFirst().filter { part in
                let name = (part.cut(at: "=")?.before ?? part).trimmed.lowercased()
                return name != "domain" && (name != "secure" || isBrowser || !gateway.origin.hasPrefix("https:"))
            }
            return (Array(parts.prefix(1)) + kept).joined(separator: ";")
        }
    }

    /// An API behind TLS that ends elsewhere often names its own host with the wrong scheme.
    private func local(_ address: String) -> String {
        let authorities = [gateway.authority.lowercased(), gateway.gateway.authority, gateway.publicURL?.authority]
        guard let named = HTTPURL(address.hasPrefix("//") ? "http:" + address : address),
            authorities.contains(named.authority)
        else { return address }
        return url.origin + named.target
    }
}

extension Headers {
    /// A value that comes out the same keeps its bytes, which need not be UTF-8.
    fileprivate mutating func change(_ name: StaticString, _ edit: (String) -> String) {
        let old = values(name)
        let new = old.map { value in
            let edited = edit(value.text)
            return edited == value.text ? value : edited.slice
        }
        guard new != old else { return }
        remove(name)
        for value in new { add(name, bytes: value) }
    }
}
