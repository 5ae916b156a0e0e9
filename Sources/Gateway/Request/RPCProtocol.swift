import HTTP
import Policy
import Primitives

/// A protocol of remote calls, whose clients read an error only in a form of its own. Each has the type to answer with.
enum RPCProtocol {
    /// Also gRPC-Web, in binary or as text.
    case grpc(type: String)
    case connectUnary
    case connectStream(type: String)

    private static let connectQuery: Bytes = "connect=v1".bytes
    /// gRPC's number and Connect's name for each HTTP status of a refusal.
    private static let errors: [Int: (number: Int, name: String)] = [
        400: (3, "invalid_argument"), 403: (7, "permission_denied"), 404: (12, "unimplemented"),
        405: (12, "unimplemented"), 408: (4, "deadline_exceeded"), 413: (8, "resource_exhausted"),
        429: (8, "resource_exhausted"), 431: (8, "resource_exhausted"), 502: (14, "unavailable"),
        503: (14, "unavailable"), 504: (4, "deadline_exceeded"),
    ]

    /// Nil for any other request.
    init?(of request: RequestHead) {
        let type = request.headers["content-type"] ?? .nothing
        var own: String {
            type.prefix(64).prefix { $0.isLetter || $0.isDigit || "/+-._".utf8.contains($0) }.map(\.lowercased).text
        }
        if type.startsIgnoringCase(with: "application/grpc") {
            self = .grpc(type: own)
        } else if type.startsIgnoringCase(with: "application/connect+") {
            self = .connectStream(type: own)
        } else if request.headers["connect-protocol-version"] != nil
            || request.queryString.position(of: Self.connectQuery) != nil && request.query("connect") == "v1"
                && request.query("encoding") != nil
        {
            self = .connectUnary
        } else {
            return nil
        }
    }

    /// Its client may wait for the server before it sends a message.
    var mayStream: Bool { if case .connectUnary = self { false } else { true } }

    func refusal(_ code: RefusalCode, status: Int) -> Response {
        let (number, name) = Self.errors[status] ?? (13, "internal")
        var error: JSON { .of(["code": name, "message": code.rawValue]) }
        switch self {
        case .grpc(let type):
            var response = Response(type: type, body: [])
            response.headers.add("grpc-status", String(number))
            response.headers.add("grpc-message", code.rawValue)
            return response
        case .connectUnary:
            return Response(status: status, json: error)
        case .connectStream(let type):
            // One envelope, with the flag that ends the stream and a length of four bytes.
            let end = JSON.of(["error": error]).encoded
            let envelope: Bytes = [2, 0, 0, UInt8(end.count >> 8), UInt8(end.count & 0xff)]
            return Response(type: type, body: envelope + end)
        }
    }
}
