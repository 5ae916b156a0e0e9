import TestSupport
import Testing

struct GoogleErrorTests {
    @Test(arguments: [("SERVICE_DISABLED", "turn on the Play Integrity API"), ("OTHER", "is not linked to the app")])
    func theReasonAndMessageOfARefusalAreLogged(reason: String, advice: String) async throws {
        try await withGateway { fixture in
            let details = Array(repeating: JSON.of(["@type": "Help"]), count: 3) + [JSON.of(["reason": reason])]
            let message = "In project 12 " + String(repeating: "x", count: 9000)
            let error = JSON.of(["status": "PERMISSION_DENIED", "message": message, "details": details])
            let google = try await fixture.serve { await $0.send(Response(status: 403, json: .of(["error": error]))) }
            try await fixture.reload {
                $0.edit = { $0.replacing(/decode_url: "[^"]*"/, with: "decode_url: \"http://\(google.endpoint)\"") }
            }
            let line = try await fixture.logLine(
                of: fixture.client.send(fixture.android { $0.sendsChain = false }.enrolment()))
            let detail = line["detail"].string ?? ""
            #expect(detail.hasPrefix("Google answered 403 PERMISSION_DENIED \(reason) In project 12"))
            #expect(detail.contains(advice) && detail.count < 700 && line["reason"].string == "google_403")
        }
    }
}
