import HTTP
import Policy
import Primitives

/// What all refusals with one code have in common. Under overload a refusal must cost as little as it can.
private final class RefusalTemplate: Sendable {
    static let all: [RefusalCode: RefusalTemplate] = Dictionary(
        uniqueKeysWithValues: RefusalCode.allCases.map { ($0, RefusalTemplate($0)) })

    let status: Int
    let headers: Headers
    /// The body up to the request's id.
    private let opening: Bytes

    init(_ code: RefusalCode) {
        let answer = code.answer
        let problem = JSON.of([
            "code": code.rawValue, "action": answer.action.rawValue, "title": answer.title, "status": answer.status,
            "request_id": "",
        ])
        status = answer.status
        opening = problem.encoded.dropLast("\"}".utf8.count)
        headers = Headers([
            ("X-Attest-Error", code.rawValue), ("X-Attest-Action", answer.action.rawValue),
            ("Cache-Control", "no-store"),
        ])
    }

    func problem(requestID: String) -> Bytes {
        var body = Bytes()
        body.reserveCapacity(opening.count + 32)
        body += opening
        body.add(text: requestID)
        body.add("\"}")
        return body
    }
}

/// A failure as the client sees it.
extension Failure {
    func response(requestID: String, for call: RPCProtocol? = nil) -> Response {
        let template = RefusalTemplate.all[code] ?? RefusalTemplate(code)
        var response =
            call?.refusal(code, status: template.status)
            ?? Response(
                status: template.status, type: "application/problem+json", body: template.problem(requestID: requestID))
        response.headers.add(contentsOf: template.headers)
        if let remedy { response.headers.add("X-Attest-Remedy", remedy.rawValue) }
        response.headers.add("X-Request-Id", requestID)
        // Those who are turned away together should not return together.
        if let wait = retryAfter ?? (template.status == 503 ? TimeSpan.seconds(5).jittered : nil) {
            response.headers.add("Retry-After", String(max(1, wait.seconds)))
        }
        return response
    }
}
