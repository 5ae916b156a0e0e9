import AttestGateKit
import TestSupport
import Testing

/// Plays the script's part: it hashes, asks the bridge for headers, sends, and reports refusals.
private struct Script {
    let bridge: AttestGateBridge
    let client: HTTPClient

    init(_ fixture: GatewayFixture) async throws {
        let device = SimulatedPlatform()
        bridge = AttestGateBridge { configuration, _ in AttestGate(configuration, platform: device.platform) }
        client = fixture.client
        _ = try await bridge.call("start", ["gateway": client.url.origin, "tokenWaitMillis": "20000"])
    }

    func prepare(_ path: String, as id: String, attested: Bool = false) async throws -> [String: String] {
        let fields = [
            "id": id, "method": "POST", "url": client.url.origin + path, "attested": String(attested),
            "rh": "POST\n\(path)\n\nbody".sha256.base64URL, "canBeResent": "true",
        ]
        return try await bridge.call("prepare", fields)
    }

    /// The proof that the API saw, or the error.
    func post(_ path: String, as id: String, attested: Bool = false) async throws -> String {
        var answer = try await prepare(path, as: id, attested: attested)
        while answer["error"] == nil {
            let headers = answer.map { (name: $0.key, value: $0.value) }
            let response = try await client.send(Request("POST", path, headers: headers, body: "body".bytes))
            if let proof = response.seen("x-attest-proof") {
                _ = try await bridge.call("finish", ["id": id])
                return proof
            }
            var refusal = ["id": id]
            for header in response.headers.pairs { refusal[header.name.lowercased()] = header.value }
            answer = try await bridge.call("resolve", refusal)
        }
        return [answer["error"], answer["action"]].compactMap { $0 }.joined(separator: " ")
    }
}

struct BridgeTests {
    @Test func refusalsAreObeyedOrReported() async throws {
        try await withGateway { fixture in
            let script = try await Script(fixture)
            #expect(try await script.post("/attested/a", as: "1") == "attested")
            try await fixture.reload { $0.routes = "- {path: /a}" }
            #expect(try await script.post("/b", as: "2") == "no_route stop")
            _ = try await script.bridge.call("setEnabled", ["enabled": "false"])
            #expect(try await script.post("/a", as: "3") == "disabled")
        }
    }

    @Test func assertionsStayInOrderAndAFinishedRequestHoldsUpNoOther() async throws {
        try await withGateway { fixture in
            let script = try await Script(fixture)
            #expect(try await script.prepare("/attested/a", as: "unsent", attested: true)["X-Attest-Evidence"] != nil)
            _ = try await script.bridge.call("finish", ["id": "unsent"])
            let outcomes = try await withThrowingTaskGroup(of: String.self) { group in
                for id in 0..<8 { group.addTask { try await script.post("/attested/a", as: "\(id)", attested: true) } }
                return try await group.reduce(into: Set<String>()) { $0.insert($1) }
            }
            #expect(outcomes == ["attested"] && !fixture.logText.contains("counter_stale"))
            let late = ["id": "unsent", "x-attest-error": "token_expired", "x-attest-action": "refresh"]
            #expect(try await script.bridge.call("resolve", late)["error"] == "token_expired")
        }
    }
}
