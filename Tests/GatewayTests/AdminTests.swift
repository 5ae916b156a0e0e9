import TestSupport
import Testing

struct AdminTests {
    @Test func aPageFromAnotherOriginCanNeitherReadNorChange() async throws {
        try await withPipeline { fixture in
            let path = "/api/installs/\(try await fixture.iPhone().enroll().installID)"
            for header in [
                ("Origin", "https://evil.test"), ("Origin", "null"), ("Sec-Fetch-Site", "cross-site"),
                ("Sec-Fetch-Site", "same-site"), ("Host", "evil.test"),
            ] {
                for (method, target) in [("GET", "/metrics"), ("GET", path), ("POST", path + "/revoke")] {
                    #expect(try await fixture.admin(method, target, headers: [header]).status == 403)
                }
            }
            #expect(try await fixture.admin("GET", path + "/revoke").status == 404)
            #expect(try await fixture.admin("GET", path).json["revoked_at"] == .null)
            #expect(try await fixture.admin("GET", "/api/installs").json["installs"].array?.count == 1)
        }
    }

    @Test func withATokenEverythingButTheHealthChecksNeedsIt() async throws {
        let token = "0123456789abcdef"
        try await withPipeline {
            $0.edit = { $0.replacing("admin: 127.0.0.1:0", with: "admin: {listen: '127.0.0.1:0', token: \(token)}") }
        } test: { fixture async throws in
            for (path, status) in [
                ("/healthz", 200), ("/readyz", 200), ("/metrics", 401), ("/", 401), ("/api/installs", 401),
            ] { #expect(try await fixture.admin("GET", path).status == status) }
            for (value, status) in [
                ("Bearer " + token, 200), ("Basic " + "me:\(token)".base64, 200), ("Bearer " + token + "0", 401),
            ] {
                #expect(
                    try await fixture.admin("GET", "/metrics", headers: [("Authorization", value)]).status == status)
            }
        }
    }

    @Test func offLoopbackWithoutATokenOnlyTheHealthChecksAnswer() async throws {
        try await withGateway {
            $0.edit = { $0.replacing("admin: 127.0.0.1:0", with: "admin: 0.0.0.0:0") }
        } test: { fixture in
            let client = try await fixture.connect(
                to: HostPort(host: "127.0.0.1", port: fixture.gateway.adminEndpoint!.port))
            #expect(
                try await [client.send(get("/healthz")).status, client.send(get("/metrics")).status] == [200, 403])
        }
    }

    @Test func labelValuesStayBoundedWhateverClientsSend() async throws {
        try await withPipeline { fixture in
            for number in 0..<130 {
                try await fixture.iPhone { $0.bundleVersion = number == 0 ? "\"}\n<b>" : "\(number)" }.enroll()
                _ = try await fixture.client.send(
                    Request(
                        "M\(number)", "/p\(number)",
                        headers: [("X-Attest-Unavailable", "r\(number)"), ("X-Attest-Token", "t\(number)")]))
            }
            let text = try await fixture.admin("GET", "/metrics").body.text
            #expect(
                text.pieces("\n").count { $0.hasPrefix("attestgate_requests_total") } == 103 && !text.contains("<b>")
                    && !text.contains("r12"))
        }
    }
}
