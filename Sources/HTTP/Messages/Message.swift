import Primitives

/// A request before its body. Writers take the framing from these members, never from `headers`.
package struct RequestHead: Sendable {
    static let maximumMethod: Int = 32
    /// What an exchange holds while it has no request.
    static var absent: RequestHead { RequestHead(method: "GET", target: .nothing) }

    package var method: String
    /// Path and query, exactly as sent.
    package var target: ByteSlice
    package var headers: Headers
    package var contentLength: Int?
    package var hasBody: Bool = false
    /// Asks to become a WebSocket. No other upgrade is carried: it would be a tunnel for unjudged requests.
    package var isWebSocket: Bool = false
    var isHTTP10: Bool = false

    package init(method: String, target: ByteSlice, headers: Headers = Headers()) {
        self.method = method
        self.target = target
        self.headers = headers
    }

    /// About the memory that it takes while it is served: as it came, and as it goes to an upstream.
    var footprint: Int { 2 * (headers.footprint + target.count) }

    package var host: ByteSlice { headers.first(.host) ?? .nothing }
    var hasHost: Bool { headers.fields.contains { $0.kind == .host && !$0.value.isEmpty } }
    package var path: ByteSlice { target[..<(target.indexOf(UInt8(ascii: "?")) ?? target.endIndex)] }
    package var expectsContinue: Bool { hasBody && !isHTTP10 && headers.lists(.expect, "100-continue") }

    /// Sending it twice does no more than sending it once (RFC 9110, 9.2.2).
    package var isIdempotent: Bool {
        switch method {
        case "GET", "HEAD", "PUT", "DELETE", "OPTIONS", "TRACE": true
        default: false
        }
    }

    /// Frames it as an HTTP/1.1 client does when it has no body. Many servers answer 411 to a POST without a length.
    package mutating func settleAsEmpty() {
        hasBody = false
        if method == "POST" || method == "PUT" || method == "PATCH" { contentLength = 0 }
    }

    /// What follows the `?`, exactly as sent.
    package var queryString: ByteSlice { target.dropFirst(path.count + 1) }

    /// The first value of a query parameter, decoded.
    package func query(_ name: String) -> String? {
        FormField.all(in: queryString).first { $0.name == name && $0.value != nil }?.value?.text
    }
}

/// A response before its body. Writers take the framing from these members, never from `headers`.
package struct ResponseHead: Sendable {
    package var status: Int
    package var headers: Headers
    /// For a reply to HEAD and for 304, the length that the body would have had.
    package var contentLength: Int?
    package var hasBody: Bool
    let reason: ByteSlice?
    let isHTTP10: Bool

    package init(status: Int, headers: Headers = Headers()) {
        self.init(status: status, reason: nil, headers: headers, contentLength: nil, hasBody: true, isHTTP10: false)
    }

    init(status: Int, reason: ByteSlice?, headers: Headers, contentLength: Int?, hasBody: Bool, isHTTP10: Bool) {
        self.status = status
        self.reason = reason
        self.headers = headers
        self.contentLength = contentLength
        self.hasBody = hasBody
        self.isHTTP10 = isHTTP10
    }

    var isInterim: Bool { status < 200 && status != 101 }

    /// Whether a body may follow at all.
    static func allowsBody(status: Int, answering method: String) -> Bool {
        status >= 200 && status != 204 && status != 304 && method != "HEAD"
    }
}

/// A whole response, small enough to hold.
package struct Response: Sendable {
    package var status: Int
    package var headers: Headers
    package var body: Bytes

    package init(status: Int, headers: Headers = Headers(), body: Bytes = []) {
        self.status = status
        self.headers = headers
        self.body = body
    }

    package init(status: Int = 200, type: String, body: Bytes) {
        self.init(status: status, body: body)
        headers.reserve(bytes: 256, fields: 8)
        headers.add("Content-Type", type)
    }

    package init(status: Int = 200, json: JSON) {
        self.init(status: status, type: "application/json", body: json.encoded)
    }

    /// The body as JSON, or `.null`.
    package var json: JSON { (try? JSON(parsing: body)) ?? .null }
}

/// Why a message cannot be accepted.
package enum HTTPFault: Error, Equatable, CustomStringConvertible {
    case malformed(String)
    case headTooLarge
    case bodyTooLarge
    case tooSlow
    case overloaded

    package var description: String {
        switch self {
        case .malformed(let why): why
        case .headTooLarge: "the headers are too large or too many"
        case .bodyTooLarge: "the body is too large"
        case .tooSlow: "the sender is too slow"
        case .overloaded: "the limit on connections, streams or descriptors is reached"
        }
    }
}
