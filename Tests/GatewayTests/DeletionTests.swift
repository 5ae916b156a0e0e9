import TestSupport
import Testing

struct DeletionTests {
    @Test func aGrantEndsWithItsInstall() async throws {
        try await withPipeline {
            $0.routes = "- {path: /**, grants: {max_uses: 5}}"
        } test: { fixture in
            let app = try await fixture.android().enroll()
            let terms = JSON.of(["method": "GET", "target": "/a", "uses": 5])
            let reply = try await app.call(Request(post: "/attest/v1/grant", terms))
            let request = get("/a").with("X-Attest-Grant", reply.json["grant"].string)
            #expect(try await fixture.outcome(request) == "200")

            fixture.clock.advance(.seconds(1))
            #expect(try await fixture.admin("DELETE", "/api/installs/" + app.installID).status == 200)
            #expect(try await fixture.outcome(request) == "install_unknown")
            try await app.enroll()
            #expect(try await fixture.outcome(request) == "grant_invalid")
        }
    }

    @Test func anOutageExcusesNoKnownDeletion() async throws {
        try await withPipeline {
            $0.store = .redis
            $0.routes = "- {path: /**, proof: token, on_outage: forward}"
        } test: { fixture in
            let kept = try await fixture.iPhone().enroll()
            let deleted = try await fixture.iPhone().enroll()
            fixture.clock.advance(.seconds(1))
            #expect(try await fixture.admin("DELETE", "/api/installs/" + deleted.installID).status == 200)
            try await fixture.catchUp()

            fixture.redis?.freeze(true)
            defer { fixture.redis?.freeze(false) }
            #expect(try await deleted.call(get("/a"), .token).outcome == "install_unknown")
            // Now the list of revocations is out of date too.
            fixture.clock.advance(.seconds(3))
            #expect(try await deleted.call(get("/a"), .token).outcome == "install_unknown")
            #expect(try await kept.call(get("/a"), .token).seen("x-attest-reason") == "store_unavailable")
        }
    }
}
