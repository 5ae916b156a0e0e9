/// A host name or address, and a port.
package struct HostPort: Hashable, Sendable, CustomStringConvertible {
    /// Lower case; an IPv6 address has no brackets.
    package let host: String
    package let port: Int

    package static let anyLoopbackPort: HostPort = HostPort(host: "127.0.0.1", port: 0)

    package init(host: String, port: Int) {
        self.host = host
        self.port = port
    }

    /// Reads `host:port` or `[v6]:port`; the port may be left out when there is a default.
    package init?(_ authority: String, defaultPort: Int? = nil) {
        let bytes = authority.slice
        let isBracketed = bytes.first?.is("[") == true
        let end = isBracketed ? bytes.firstIndex { $0.is("]") } : bytes.firstIndex { $0.is(":") } ?? bytes.endIndex
        guard let end else { return nil }
        let (name, rest) = isBracketed ? (bytes[1..<end], bytes[(end + 1)...]) : (bytes[..<end], bytes[end...])
        let isName = name.allSatisfy { $0.isLetter || $0.isDigit || $0.is(".") || $0.is("-") || $0.is("_") }
        guard (1...255).contains(name.count), isBracketed ? IPAddress(name.text) != nil : isName,
            rest.first?.is(":") != false, let port = rest.count > 1 ? rest.dropFirst().decimal : defaultPort,
            port <= 65535
        else { return nil }
        self.init(host: name.map(\.lowercased).text, port: port)
    }

    package var bracketedHost: String { host.utf8.contains { $0.is(":") } ? "[\(host)]" : host }
    package var description: String { "\(bracketedHost):\(port)" }
}

/// An `http` or `https` URL.
package struct HTTPURL: Hashable, Sendable, CustomStringConvertible {
    package let isSecure: Bool
    package let endpoint: HostPort
    /// Everything after the authority; may be empty.
    package let target: String

    package init(isSecure: Bool = false, endpoint: HostPort, target: String = "") {
        self.isSecure = isSecure
        self.endpoint = endpoint
        self.target = target
    }

    package init?(_ text: String) {
        let bytes = text.slice
        let isSecure = bytes.startsIgnoringCase(with: "https://")
        guard isSecure || bytes.startsIgnoringCase(with: "http://") else { return nil }
        let rest = bytes.dropFirst(isSecure ? 8 : 7)
        let authority = rest.prefix { !$0.is("/") && !$0.is("?") && !$0.is("#") }
        guard let endpoint = HostPort(authority.text, defaultPort: isSecure ? 443 : 80) else { return nil }
        self.init(isSecure: isSecure, endpoint: endpoint, target: rest.dropFirst(authority.count).text)
    }

    /// Host, and port unless it is the scheme's own.
    package var authority: String {
        endpoint.port == (isSecure ? 443 : 80) ? endpoint.bracketedHost : endpoint.description
    }
    package var origin: String { (isSecure ? "https://" : "http://") + authority }
    package var description: String { origin + target }
}

extension HostPort {
    package var isLoopback: Bool { host == "localhost" || IPAddress(host)?.isLoopback == true }
}
