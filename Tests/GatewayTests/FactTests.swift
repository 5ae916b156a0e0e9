import Synchronization
import TestSupport
import Testing

struct FactTests {
    private static func tiers(_ platform: String, _ condition: String) -> String {
        "tiers:\n- {name: strong, \(platform): {\(condition)}}\n- {name: standard, apple: {environment: [production]}, android: any}\n- {name: low, apple: any}"
    }

    private func check(
        _ fixture: GatewayFixture, _ platform: String, _ cases: [(condition: String, make: () throws -> SimulatedApp)],
        plain: () throws -> SimulatedApp
    ) async throws {
        for (condition, make) in cases {
            try await fixture.reload { $0.top = Self.tiers(platform, condition) }
            #expect(try await [make().enroll().tier, plain().enroll().tier] == ["strong", "standard"], "\(condition)")
        }
    }

    @Test func eachAppleFactReachesATier() async throws {
        try await withPipeline { fixture in
            let launches = [
                (2, "testflight"), (3, "development"), (5, "enterprise"), (6, "developer_id"), (10, "other"),
            ]
            try await check(
                fixture, "apple",
                launches.map { number, name in
                    ("launch: [\(name)]", { try fixture.iPhone { $0.category = UInt32(number) } })
                } + [
                    ("environment: [development]", { try fixture.iPhone { $0.isProduction = false } }),
                    ("bundle_version: ['> 120']", { try fixture.iPhone { $0.bundleVersion = "120.1" } }),
                    ("os: [macos]", { try fixture.iPhone { $0.platform = "macosx" } }),
                    ("os_version: ['< 27']", { try fixture.iPhone { $0.osVersion = "18.2" } }),
                    (
                        "mac_secure: [true]",
                        {
                            try fixture.iPhone {
                                $0.platform = "macosx"
                                $0.accessControl = SimulatedIPhone.secureMacBlob
                            }
                        }
                    ),
                ], plain: { try fixture.iPhone() })
        }
    }

    @Test func eachAndroidFactReachesATier() async throws {
        try await withPipeline { fixture in
            func verdict(_ part: String, _ text: String) -> () throws -> SimulatedApp {
                { try fixture.android { $0.editVerdict = { $0[part] = try! JSON(parsing: text) } } }
            }
            let key = Bytes.random(32)
            try await check(
                fixture, "android",
                [
                    (
                        "app: [UNRECOGNIZED_VERSION]",
                        { try fixture.android { $0.recognition = "UNRECOGNIZED_VERSION" } }
                    ),
                    ("version_code: ['>= 121']", { try fixture.android { $0.versionCode = 121 } }),
                    (
                        "device: [MEETS_VIRTUAL_INTEGRITY]",
                        { try fixture.android { $0.labels = ["FUTURE_LABEL", "MEETS_VIRTUAL_INTEGRITY"] } }
                    ),
                    ("license: [UNLICENSED]", verdict("accountDetails", "{\"appLicensingVerdict\":\"UNLICENSED\"}")),
                    (
                        "sdk_version: ['>= 33']",
                        verdict("deviceIntegrity", "{\"deviceAttributes\":{\"sdkVersion\":36}}")
                    ),
                    (
                        "activity: [LEVEL_1]",
                        verdict("deviceIntegrity", "{\"recentDeviceActivity\":{\"deviceActivityLevel\":\"LEVEL_1\"}}")
                    ),
                    (
                        "play_protect: {not: [HIGH_RISK]}",
                        verdict("environmentDetails", "{\"playProtectVerdict\":\"NO_ISSUES\",\"future\":{}}")
                    ),
                    (
                        "access_risk: [KNOWN_CAPTURING]",
                        verdict(
                            "environmentDetails",
                            "{\"appAccessRiskVerdict\":{\"appsDetected\":[\"KNOWN_INSTALLED\",\"KNOWN_CAPTURING\"]}}")
                    ),
                    ("testing: [true]", verdict("testingDetails", "{\"isTestingResponse\":true}")),
                    ("key: [strongbox]", { try fixture.android { $0.usesStrongBox = true } }),
                    ("boot: [self_signed]", { try fixture.android { $0.bootState = 1 } }),
                    ("boot_key: [\(key.hex.uppercased())]", { try fixture.android { $0.bootKey = key } }),
                    ("provisioning: [remote]", { try fixture.android { $0.isRemotelyProvisioned = true } }),
                    ("patch_age: ['> 365']", { try fixture.android { $0.patchLevel = 202001 } }),
                    ("manufacturer: [Samsung]", { try fixture.android { $0.manufacturer = "samsung" } }),
                    ("model: [pixel 8]", { try fixture.android { $0.model = "Pixel 8" } }),
                    ("os_version: ['< 9']", { try fixture.android { $0.osVersion = 80100 } }),
                ], plain: { try fixture.android() })
        }
    }

    @Test(arguments: StoreKind.allCases) func usersGiveFactsAndCanBeForgotten(store: StoreKind) async throws {
        try await withPipeline {
            $0.store = store
            $0.top = Self.tiers("apple", "user_installs: ['<= 2'], install_users: ['<= 1']")
        } test: { fixture in
            func tier(_ app: SimulatedApp, after user: String? = nil) async throws -> String {
                if let user {
                    #expect(try await app.call(get("/a", ("X-Sample-User", user))).headers["x-attest-user"] == nil)
                }
                try await app.renew(withEvidence: true)
                return app.tier
            }
            let apps = [
                try await fixture.iPhone().enroll(), try await fixture.iPhone().enroll(),
                try await fixture.iPhone().enroll(),
            ]
            #expect(
                try await [tier(apps[0], after: "ann"), tier(apps[1], after: "ann"), tier(apps[2], after: "ann")] == [
                    "strong", "strong", "standard",
                ])
            _ = try await fixture.client.send(
                get("/public/a", ("X-Sample-User", "ann"), ("X-Attest-Unavailable", "unsupported")))
            let history = try await fixture.admin("GET", "/api/users/ann").json
            #expect(
                history["installs"].array?.map { $0["id"].string } == apps.map(\.installID)
                    && history["unavailable"].array?.count == 1)
            fixture.clock.advance(.days(31))
            #expect(try await [tier(apps[2]), tier(apps[2], after: "bo")] == ["strong", "standard"])

            #expect(
                try await attestgate("installs", "delete", "--user", "ann", "--policy", fixture.writePolicy()).status
                    == 0)
            #expect(try await [fixture.admin("GET", "/api/users/ann").outcome, tier(apps[2])] == ["404", "strong"])
            fixture.clock.advance(.days(91))
            #expect(try await fixture.details(of: apps[2])["users"] == .array([]))
        }
    }

    @Test func historyIsBounded() async throws {
        try await withPipeline { fixture in
            let app = try await fixture.iPhone().enroll()
            for number in 0..<120 {
                _ = try await app.call(get("/a", ("X-Sample-User", "u\(number)")))
                _ = try await fixture.client.send(
                    get("/public/a", ("X-Sample-User", "u0"), ("X-Attest-Unavailable", "e")))
            }
            #expect(
                try await [
                    fixture.details(of: app)["users"].array?.count,
                    fixture.admin("GET", "/api/users/u0").json["unavailable"].array?.count,
                ] == [32, 100])
        }
    }
}
