import TestSupport
import Testing

struct BanListTests {
    private func outcomes(_ apps: [SimulatedApp], _ fixture: GatewayFixture) async throws -> [Bool] {
        var revoked: [Bool] = []
        for app in apps { revoked.append(try await fixture.details(of: app)["revoked_at"] != .null) }
        return revoked
    }

    @discardableResult
    private func send(_ verb: String, _ apps: [SimulatedApp], _ fixture: GatewayFixture, with flag: String? = nil)
        async throws -> JSON
    {
        var body = JSON.of(["ids": apps.map(\.installID)])
        if let flag { body[flag] = .bool(true) }
        return try await fixture.post("/api/installs/" + verb, body).json
    }

    @Test(arguments: [StoreKind.sqlite, .redis]) func anUndoLiftsOnlyWhatItsListAloneRevoked(store: StoreKind)
        async throws
    {
        try await withPipeline {
            $0.store = store
        } test: { fixture async throws in
            var apps: [SimulatedApp] = []
            for _ in 0..<4 { apps.append(try await fixture.iPhone().enroll()) }
            let (before, since, twice, plain) = (apps[0], apps[1], apps[2], apps[3])
            try await fixture.post("/api/installs/\(before.installID)/revoke")
            try await send("revoke", [twice], fixture)
            try await send("revoke", apps, fixture)
            try await send("revoke", apps, fixture)
            try await fixture.post("/api/installs/\(since.installID)/revoke")

            for count in [1, 0] {
                let undone = try await send("unrevoke", apps.reversed(), fixture)
                #expect(undone["unrevoked"].int == count && undone["kept"].strings.count == 3)
                #expect(try await outcomes(apps, fixture) == [true, true, true, false])
            }
            try await send("unrevoke", [twice], fixture)
            try await fixture.catchUp()
            for app in [twice, plain] { #expect(try await app.call(get("/a")).outcome == "200") }
            #expect(try await before.call(get("/a")).outcome == "install_revoked")
        }
    }

    @Test func aPreviewChangesNothingAndAPartCanBeUndone() async throws {
        try await withPipeline { fixture in
            let apps = try await [fixture.iPhone().enroll(), fixture.iPhone().enroll()]
            let preview = try await send("revoke", apps, fixture, with: "dry_run")
            #expect(preview["revoked"].int == 2 && preview["ids"].strings == apps.map(\.installID))
            #expect(try await fixture.admin("GET", "/api/audit").json["entries"] == .array([]))
            let doubtful = JSON.of(["text": "a,b\n\(apps[0].installID),\(apps[1].installID)"])
            #expect(try await fixture.post("/api/installs/revoke", doubtful).status == 400)
            #expect(try await outcomes(apps, fixture) == [false, false])

            try await send("revoke", apps, fixture)
            #expect(try await send("unrevoke", apps, fixture, with: "dry_run")["unrevoked"].int == 2)
            try await send("unrevoke", [apps[1]], fixture)
            #expect(try await outcomes(apps, fixture) == [true, false])
        }
    }

    @Test func anUndoLiftsOnlyTheMarksThatItsListMade() async throws {
        try await withPipeline {
            $0.apple = [Simulation.deviceCheckSetting]
        } test: { fixture async throws in
            var apps: [SimulatedApp] = []
            for name in ["a", "b", "c"] { apps.append(try await fixture.iPhone { $0.deviceName = name }.enroll()) }
            try await fixture.post("/api/installs/\(apps[0].installID)/revoke", .of(["device": true]))
            try await fixture.post("/api/installs/\(apps[1].installID)/revoke")
            for verb in ["revoke", "unrevoke"] {
                try await send(verb, apps, fixture, with: "device")
                try await fixture.catchUp()
            }
            for (app, mark) in zip(apps, ["marked", "lifted", "lifted"]) {
                #expect(try await fixture.details(of: app)["device_mark"].string == mark)
            }
            #expect(try await outcomes(apps, fixture) == [true, true, false])
        }
    }
}
