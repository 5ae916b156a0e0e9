extension Data {
    var base64URL: String { base64EncodedData().urlSafe }

    /// This base64 text in the URL alphabet, without padding.
    var urlSafe: String {
        let swapped = compactMap { byte -> UInt8? in
            switch Unicode.Scalar(byte) {
            case "+": UInt8(ascii: "-")
            case "/": UInt8(ascii: "_")
            case "=": nil
            default: byte
            }
        }
        return String(decoding: swapped, as: UTF8.self)
    }
    var jsonObject: [String: Any] { (try? JSONSerialization.jsonObject(with: self)) as? [String: Any] ?? [:] }

    init?(base64URL text: Substring) {
        let standard = text.replacingOccurrences(of: "-", with: "+").replacingOccurrences(of: "_", with: "/")
        self.init(base64Encoded: standard + String(repeating: "=", count: (4 - standard.count % 4) % 4))
    }

    init(json: [String: Any]) throws {
        self = try JSONSerialization.data(withJSONObject: json, options: [.sortedKeys, .withoutEscapingSlashes])
    }
}

extension String {
    var data: Data { Data(utf8) }
}

extension Date {
    init?(httpDate text: String) {
        let format = DateFormatter()
        format.locale = Locale(identifier: "en_US_POSIX")
        format.dateFormat = "EEE, dd MMM yyyy HH:mm:ss zzz"
        guard let date = format.date(from: text) else { return nil }
        self = date
    }

    var rfc3339: String {
        let format = ISO8601DateFormatter()
        format.formatOptions = [.withInternetDateTime, .withFractionalSeconds]
        return format.string(from: self)
    }
}

extension URL {
    var origin: String? {
        guard let scheme = scheme?.lowercased(), let host = host?.lowercased() else { return nil }
        return "\(scheme)://\(host.contains(":") ? "[\(host)]" : host):\(port ?? (scheme == "https" ? 443 : 80))"
    }

    /// One text for all spellings of a base URL: in lower case but for the path, with no default port or last slash.
    var normalised: String {
        let usualPort = scheme?.lowercased() == "https" ? ":443" : ":80"
        let origin = origin ?? ""
        return (origin.hasSuffix(usualPort) ? String(origin.dropLast(usualPort.count)) : origin)
            + encodedPath.split(separator: "/").map { "/" + $0 }.joined()
    }

    /// As it is sent.
    var encodedPath: String {
        let path = URLComponents(url: self, resolvingAgainstBaseURL: true)?.percentEncodedPath ?? ""
        return path.isEmpty ? "/" : path
    }

    var target: String {
        encodedPath
            + (URLComponents(url: self, resolvingAgainstBaseURL: true)?.percentEncodedQuery.map { "?" + $0 } ?? "")
    }
}

extension URLRequest {
    var method: String { httpMethod ?? "GET" }

    func adding(_ headers: [String: String]) -> URLRequest {
        var copy = self
        for (name, value) in headers { copy.setValue(value, forHTTPHeaderField: name) }
        return copy
    }

    /// The request that a redirect asks for. The app's own credentials do not follow it to another origin.
    func following(_ response: HTTPURLResponse) -> URLRequest? {
        guard [301, 302, 303, 307, 308].contains(response.statusCode), httpBodyStream == nil,
            let next = response.value(forHTTPHeaderField: "Location").flatMap({ URL(string: $0, relativeTo: url) })?
                .absoluteURL,
            next.scheme == "https" || next.scheme == url?.scheme
        else { return nil }
        var copy = self
        var dropped = next.origin == url?.origin ? [] : ["Authorization", "Cookie"]
        copy.url = next
        if response.statusCode == 303 && method != "HEAD" || response.statusCode < 303 && method == "POST" {
            copy.httpMethod = "GET"
            copy.httpBody = nil
            dropped += ["Content-Type", "Content-Length"]
        }
        for name in dropped { copy.setValue(nil, forHTTPHeaderField: name) }
        return copy
    }
}
