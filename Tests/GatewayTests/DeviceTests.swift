import TestSupport
import Testing

struct DeviceTests {
    private func named(_ app: SimulatedApp, _ fixture: GatewayFixture) async throws -> [String] {
        let facts = try await fixture.details(of: app)["facts"]
        return ["manufacturer", "model", "os_version"].map { facts[$0].string ?? "-" } + facts["stated"].strings
    }

    @Test func theChainNamesThePhoneAndTheClientFillsTheGaps() async throws {
        try await withPipeline { fixture in
            let pixel = try fixture.android { ($0.manufacturer, $0.model, $0.osVersion) = ("Google", "Pixel 8", 80100) }
            let untrusted = try fixture.android { ($0.model, $0.defect) = ("Mate 60", .softwareKey) }
            let apps = try [pixel, fixture.android { $0.osVersion = 0 }, fixture.iPhone { $0.osVersion = "18.2" }]
            for app in apps {
                app.statedDevice = .of(["manufacturer": " Acme ", "model": "One", "os_version": "99"])
                try await app.enroll().renew()
            }
            #expect(try await named(apps[0], fixture) == ["Google", "Pixel 8", "8.1"])
            #expect(try await named(apps[1], fixture) == ["Acme", "One", "99", "manufacturer", "model", "os_version"])
            #expect(try await named(apps[2], fixture) == ["Acme", "One", "18.2", "manufacturer", "model"])
            #expect(try await named(untrusted.enroll(), fixture) == ["-", "Mate 60", "16", "model", "os_version"])
        }
    }

    @Test func whatIsStatedReachesTheAPIAndRaisesNoTier() async throws {
        try await withPipeline {
            $0.top =
                "tiers: [{name: strong, android: {model: [One]}}, {name: standard, android: any}, {name: low, apple: any}]"
            $0.upstream = "{url: 'http://127.0.0.1:9000', send_facts: true}"
        } test: { fixture in
            let app = try fixture.android()
            app.statedDevice = .of(["model": "One"])
            #expect(try await app.enroll().tier == "standard")
            try await app.renew(withEvidence: true)
            let sent = try await JSON(parsing: app.call(get("/a")).seen("x-attest-facts") ?? "")
            #expect(app.tier == "standard" && sent["model"].string == "One" && sent["stated"].strings == ["model"])
            #expect(try await fixture.android { $0.model = "One" }.enroll().tier == "strong")
        }
    }

    @Test func anInstallKeepsItsFirstModelAndOddValuesLockNobodyOut() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.debug().enroll()
            let odd = JSON.of([
                "manufacturer": [1], "model": "a\n" + String(repeating: "b", count: 9000), "os_version": 14,
            ])
            for stated in ["text".json, odd, .of(["model": "Another", "os_version": "15"]), .null] {
                app.statedDevice = stated
                try await app.renew()
            }
            let model = "a\u{fffd}" + String(repeating: "b", count: 60) + "…"
            #expect(try await named(app, fixture) == ["-", model, "15", "model", "os_version"])
        }
    }
}
