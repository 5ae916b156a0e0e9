import TestSupport
import Testing

struct ReleaseTests {
    @Test func anOldVersionIsToldToUpgradeAndPassesOnceItHas() async throws {
        try await withPipeline {
            $0.apple = ["min_version: 120"]
            $0.android = ["min_version: 120"]
            $0.routes = "- {path: /observed, mode: observe}\n- {path: /**}"
        } test: { fixture in
            let unknown = try await fixture.iPhone {
                $0.osVersion = "18.2"
                $0.bundleVersion = nil
            }.enroll()
            #expect(try await unknown.call(get("/a")).status == 200)
            unknown.statedVersion = "119.9".json
            try await unknown.renew()
            let refusal = try await unknown.call(get("/a"))
            #expect(refusal.outcome == "upgrade_required" && refusal.json["action"].string == "upgrade")
            #expect(try await unknown.call(get("/observed")).seen("x-attest-reason") == "upgrade_required")

            let android = try fixture.android { $0.versionCode = 118 }
            var outcomes: [String] = []
            android.statedVersion = 500.json
            outcomes.append(try await android.enroll().call(get("/a")).outcome)
            for (stated, withEvidence) in [(JSON.null, false), (120.json, false), (.null, false), (120.json, true)] {
                android.statedVersion = stated
                try await android.renew(withEvidence: withEvidence)
                outcomes.append(try await android.call(get("/a")).outcome)
            }
            // What the vendor signed in the same request wins, and otherwise the latest word stands.
            #expect(outcomes == ["upgrade_required", "upgrade_required", "200", "200", "upgrade_required"])
        }
    }

    @Test func aRolloutPausesTheBucketsAtOrAboveItsShare() async throws {
        try await withPipeline {
            $0.apple = ["rollout: 25%"]
            $0.android = ["rollout: 0%"]
        } test: { fixture in
            func ask(_ platform: String?, _ bucket: JSON, app: String = Simulation.package) async throws -> Response {
                let body = JSON.of(["purpose": "enroll", "app": app, "platform": platform, "bucket": bucket])
                return try await fixture.client.send(Request(post: "/attest/v1/challenge", body))
            }
            let paused = try await ask("apple", 25.json)
            #expect(
                paused.status == 503 && paused.json["action"].string == "pause" && paused.headers["retry-after"] != nil)
            let outcomes = try await [
                ask("apple", 24.json), ask("android", 0.json), ask("android", .null), ask("debug", 99.json),
                ask("apple", 99.json, app: "other"), ask(nil, 24.json), ask("apple", 100.json),
            ].map(\.outcome)
            #expect(outcomes == ["200", "attestation_paused", "200", "200", "200", "200", "request_malformed"])
        }
    }

    @Test func aRefusalThatADialogCanCureNamesIt() async throws {
        try await withPipeline { fixture in
            let cases: [(String, (SimulatedAndroid) -> Void, String?)] = [
                ("/a", { $0.recognition = "UNRECOGNIZED_VERSION" }, "get_licensed"),
                ("/a", { $0.labels = ["MEETS_BASIC_INTEGRITY"] }, "get_integrity"),
                ("/strong/a", { $0.labels = ["MEETS_DEVICE_INTEGRITY"] }, "get_strong_integrity"),
                ("/a", { $0.root() }, nil), ("/a", { $0.tokens = .none }, nil),
            ]
            for (path, change, remedy) in cases {
                let refusal = try await fixture.android(change).enroll().call(get(path))
                #expect(refusal.outcome == "tier_insufficient" && refusal.headers["x-attest-remedy"]?.text == remedy)
            }
        }
    }
}
