extension Data {
    var base64URL: String {
        base64EncodedString().replacing("+", with: "-").replacing("/", with: "_").replacing("=", with: "")
    }
    var jsonObject: [String: Any] { (try? JSONSerialization.jsonObject(with: self)) as? [String: Any] ?? [:] }

    init(json: [String: Any]) throws {
        self = try JSONSerialization.data(withJSONObject: json, options: [.sortedKeys, .withoutEscapingSlashes])
    }
}

extension String {
    var data: Data { Data(utf8) }
}

extension URL {
    var origin: String? {
        guard let scheme = scheme?.lowercased(), let host = host?.lowercased() else { return nil }
        return "\(scheme)://\(host.contains(":") ? "[\(host)]" : host):\(port ?? (scheme == "https" ? 443 : 80))"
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
    var isIdempotent: Bool { ["GET", "HEAD", "PUT", "DELETE", "OPTIONS"].contains(method) }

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

/// Doubles with each failure, with jitter, and never comes before the time that the gateway named.
func backOff(failures: Int, retryAfter: TimeInterval? = nil, limit: TimeInterval = 600) -> TimeInterval {
    (retryAfter ?? 0) + min(TimeInterval(1 << min(failures, 20)) / 2, limit) * .random(in: 0.5...1)
}
