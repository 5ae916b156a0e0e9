import HTTP
import Policy
import Primitives

/// A failure as the client sees it.
extension Failure {
    private func problem(requestID: String) -> Bytes {
        let answer = code.answer
        var body = Bytes()
        body.reserveCapacity(192)
        body.add("{\"code\":\"")
        body.add(text: code.rawValue)
        body.add("\",\"action\":\"")
        body.add(text: answer.action.rawValue)
        body.add("\",\"title\":\"")
        body.add(text: answer.title)
        body.add("\",\"status\":")
        body.add(decimal: answer.status)
        body.add(",\"request_id\":\"")
        body.add(text: requestID)
        body.add("\"}")
        return body
    }

    func response(requestID: String, asGRPC: Bool = false) -> Response {
        var response =
            asGRPC
            ? Response(type: "application/grpc", body: [])
            : Response(
                status: code.answer.status, type: "application/problem+json", body: problem(requestID: requestID))
        if asGRPC {
            let statuses = [400: 3, 403: 7, 404: 12, 405: 12, 408: 4, 413: 8, 429: 8, 431: 8, 502: 14, 503: 14, 504: 4]
            response.headers.add("grpc-status", String(statuses[code.answer.status] ?? 13))
            response.headers.add("grpc-message", code.rawValue)
        }
        response.headers.add("X-Attest-Error", code.rawValue)
        response.headers.add("X-Attest-Action", code.answer.action.rawValue)
        if let remedy { response.headers.add("X-Attest-Remedy", remedy.rawValue) }
        response.headers.add("X-Request-Id", requestID)
        response.headers.add("Cache-Control", "no-store")
        // Those who are turned away together should not return together.
        if let wait = retryAfter ?? (code.answer.status == 503 ? TimeSpan.seconds(5).jittered : nil) {
            response.headers.add("Retry-After", String(max(1, wait.seconds)))
        }
        return response
    }
}
