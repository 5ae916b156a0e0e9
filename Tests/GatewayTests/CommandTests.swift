import TestSupport
import Testing

struct CommandTests {
    let scratch = try! Scratch()

    @Test func theDemoMeetsEveryOutcome() async throws {
        let result = try await attestgate("demo")
        #expect(result.status == 0 && result.output.pieces("\n").count { $0.hasPrefix("  ok") } == 7)
    }

    @Test func helpAndMistakesOnTheCommandLine() async throws {
        #expect(try await attestgate("--version").output == "attestgate \(attestgateVersion)\n")
        #expect(try await attestgate("installs", "import", "--help").output.contains("--environment"))
        for (result, expected) in [
            (try await attestgate("srve"), "did you mean serve?"),
            (try await attestgate("check", "--polcy", "x"), "did you mean --policy?"),
            (try await attestgate("serve"), "--policy is required"),
        ] {
            #expect(result.status == 2 && result.errors.contains(expected))
        }
    }

    @Test func likelySlipsAreWarnedOf() async throws {
        try await withGateway { fixture in
            let listed = try await attestgate("installs", "list", "--app", "shpo", "--policy", fixture.writePolicy())
            #expect(listed.status == 0 && listed.errors.contains("no app named shpo; it has shop"))
            fixture.setup.edit = { $0.replacing("sqlite:store.db", with: "sqlite:absent/store.db") }
            fixture.setup.routes = "- {path: /**, mode: 5%}"
            let checked = try await attestgate("check", "--policy", fixture.writePolicy())
            #expect(checked.errors.contains("set `trusted_proxies`"))
            #expect(checked.status == 0 && checked.errors.contains("absent/ does not exist"))
        }
    }

    @Test func initKeygenAndDebugCredentialMakeAPolicyThatWorks() async throws {
        let path = scratch.path + "/p.yaml"
        let key = scratch.path + "/k.pem"
        #expect(
            try await attestgate("init", "--apple-app-id", "wrong", "--policy", path).status == 1 && !File.exists(path))
        #expect(
            try await attestgate(
                "init", "--apple-app-id", Simulation.appID, "--android-package", "a.b", "--android-certificate",
                Simulation.signingDigest.hex, "--policy", path
            ).status == 0)
        #expect(
            try await [
                attestgate("keygen", key).status, attestgate("keygen", key).status,
                attestgate("check", "--policy", path).status,
            ] == [0, 1, 0])
        #expect(try await attestgate("explain", "--policy", path, "get", "/a").output.contains("observe"))
        #expect(!File.exists(scratch.path + "/attestgate.db.session.pem"))

        let lines = try await attestgate("debug-credential", "nightly").output.pieces("\n").map(\.trimmed)
        try await withGateway {
            $0.session = "keys: [\(key)]"
            $0.edit = { $0.replacing("    debug:\n", with: "    debug:\n      \(lines[6])\n") }
        } test: { fixture async throws in
            #expect(try await SimulatedApp(DebugDevice(credential: lines[2]), fixture.client).enroll().tier == "debug")
        }
    }

    @Test func explainAndShowSayWhatCostAnInstallItsTier() async throws {
        try await withGateway { fixture in
            let app = try await fixture.android { $0.isLocked = false }.enroll()
            let path = try fixture.writePolicy()
            _ = try await app.call(get("/low/a", ("X-Sample-User", "ann")))
            let explained = try await attestgate(
                "explain", "--policy", path, "POST", "/strong/a", "--install", app.installID
            ).output
            #expect(
                [
                    "/strong/**", "Not standard: boot: expected verified, saw unverified",
                    "refuses it with tier_insufficient",
                ].allSatisfy(explained.contains), "\(explained)")
            let shown = try await attestgate("installs", "show", app.installID, "--policy", path).output
            #expect(["low", "saw unverified", "ann", "MEETS_STRONG_INTEGRITY"].allSatisfy(shown.contains), "\(shown)")
            #expect(try await attestgate("installs", "list", "--policy", path).output.contains(app.installID))
            #expect(
                try await [
                    attestgate("installs", "show", "nobody", "--policy", path).status,
                    attestgate("explain", "--policy", path, "GET", "/Low/a").status,
                ] == [1, 1])
        }
    }

    @Test func checkConnectTriesTheStoreTheUpstreamsAndTheVendors() async throws {
        try await withGateway(binary: true) {
            $0.store = .redis
            $0.apple = [Simulation.fraudMetricSetting]
        } test: { fixture in
            let good = try await attestgate("check", "--connect", "--policy", fixture.writePolicy())
            #expect(
                good.status == 0 && good.output.pieces("\n").count { $0.hasPrefix("ok") } == 5
                    && good.output.contains("appendonly"), "\(good.output)")
            fixture.mock.with { $0.outages = [.token: .status(400), .fraud: .status(401), .status: .garbage] }
            fixture.setup.upstream = "'http://127.0.0.1:\(try freePort())'"
            try await fixture.redis?.cli("config", "set", "requirepass", "other")
            let bad = try await attestgate("check", "--connect", "--policy", fixture.writePolicy())
            #expect(bad.status == 1 && bad.output.pieces("\n").count { $0.hasPrefix("failed") } == 5, "\(bad.output)")
        }
    }

    @Test(.enabled(if: Samples.areAvailable, "ATTESTGATE_SAMPLES is not set"))
    func inspectAcceptsTheGenuineSamplesAndNoOthers() async throws {
        var facts: [String: JSON] = [:]
        for path in Samples.paths("apple/vectors") {
            let sample = try Samples.json(path)
            guard let text = sample["attestation"].string else { continue }
            for (content, suffix) in [
                ((text + "\r\n").bytes, ""), (sample["attestation"].decoded, ""), (text.bytes, "x"),
            ] {
                let result = try await attestgate(
                    "inspect", "app-attest", scratch.write("a", content), "--app-id",
                    "\(sample["teamId"].string!).\(sample["bundleId"].string!)" + suffix,
                    "--client-data-hash", sample["clientDataHash"].string!, "--at", sample["validAt"].string!, "--json")
                let json = try JSON(parsing: result.output)
                #expect(
                    result.status == suffix.count && json["code"].string == (suffix.isEmpty ? nil : "app_mismatch"),
                    "\(path)")
                if suffix.isEmpty { facts[path] = json["facts"] }
            }
        }
        #expect(
            facts["apple/vectors/macos27.0.1-prod.json"]
                == .of([
                    "environment": "production", "launch": "development", "os": "macosx", "os_version": "27.0.1",
                    "mac_secure": true,
                ]))
        #expect(
            facts["apple/vectors/ios27.0.1-prod.json"]
                == .of([
                    "environment": "production", "launch": "development", "os": "iphoneos", "bundle_version": "1",
                    "os_version": "27.0.1",
                ]))
        for path in Samples.paths("android/vectors/chains") {
            let sample = try Samples.json(path)
            let file = try scratch.write(
                "c", sample["chain"].array!.map { PEM.block("CERTIFICATE", $0.decoded) }.joined())
            let result = try await attestgate(
                "inspect", "key-attestation", file, "--at", sample["validAt"].string!, "--json")
            #expect((result.status == 0) == sample["expected"]["chainTrusted"].bool, "\(path) \(result.output)")
        }
    }
}

struct TransferTests {
    @Test func keysFromAnEarlierBackendWorkAndNoCounterIsLowered() async throws {
        try await withGateway {
            $0.apple = ["signed_requests: true"]
        } test: { fixture in
            let app = try fixture.iPhone { $0.counter = 6 }
            let other = try fixture.iPhone()
            let key = app.iPhone.attestKey.p256!
            let rows = [
                "key_id,public_key,counter", "x,y,1", "\(other.iPhone.keyID.base64),\(key.der.base64),1",
                "\(app.iPhone.keyID.base64),\"\(PEM.block("PUBLIC KEY", key.der))\",7",
                ",\(other.iPhone.attestKey.p256!.point.hex),", ",\(([4] + Bytes.random(64)).hex),1",
            ]
            let file = try fixture.scratch.write("keys.csv", rows.joined(separator: "\n"))
            let first = try await attestgate("installs", "import", file, "--policy", fixture.writePolicy())
            #expect(first.status == 1 && first.output == "Imported 1 new, 0 already known, 4 bad.\n")
            #expect(first.errors.pieces("\n").dropLast().map { $0.pieces(":")[1] } == ["2", "3", "9", "10"])
            let now = fixture.clock.now
            #expect(
                try await [
                    fixture.outcome(app.assert(get("/a"), at: now)), fixture.outcome(app.assert(get("/a"), at: now)),
                ]
                    == ["counter_stale", "200"])
            #expect(
                try await attestgate("installs", "import", file, "--policy", fixture.writePolicy()).output.contains(
                    "0 new, 1 already known"))
            app.iPhone.counter = 7
            #expect(try await fixture.outcome(app.assert(get("/a"), at: now)) == "counter_stale")
        }
    }

    @Test func aRevocationSurvivesACSVExport() async throws {
        try await withGateway { old in
            let app = try await old.iPhone().enroll()
            let file = old.scratch.path + "/all.csv"
            _ = try await old.admin("POST", "/api/installs/\(app.installID)/revoke")
            _ = try await attestgate("installs", "export", file, "--policy", old.writePolicy())
            try await withGateway { new in
                _ = try await attestgate("installs", "import", file, "--policy", new.writePolicy())
                let story = try await new.story(of: app)
                #expect(story["id"].string == app.installID && story["revoked_at"] != .null)
            }
        }
    }

    @Test func csvAsSpreadsheetsSaveItReadsLikeACleanFile() throws {
        func read(_ bytes: Bytes, step: Int) throws -> [String] {
            var reader = ImportReader()
            let pieces = stride(from: 0, to: bytes.count, by: step).map { Bytes(bytes[$0...].prefix(step)) } + [[]]
            return try pieces.flatMap { try reader.rows(adding: $0) }.map { row in
                (try? row.content.get()).map {
                    "\($0["key_id"].string!) \($0["public_key"].string!) \($0["counter"].looseInt!)"
                } ?? "bad"
            }
        }
        let clean = "key_id,public_key,counter\n+a,b,1\nc,d,2\n"
        let saved =
            [
                clean, "\u{feff}" + clean.replacing("\n", with: "\r\n"), clean.replacing(",", with: ";"),
                clean.replacing(",", with: "\t").replacing("\n", with: "\r"),
                "Our keys;;\n;;\nCounter; Key ID ;Public-Key;Note\n1;'+a;\"b\";\"x;\"\"y\"\n;;\n\n2;c;d",
                "{\"keyId\":\"+a\",\"publicKey\":\"b\",\"counter\":1}\n\n{\"key_id\":\"c\",\"public_key\":\"d\",\"signCount\":\"2\"}",
            ].map(\.bytes) + [[0xff, 0xfe] + clean.utf8.flatMap { [$0, 0] }]
        for bytes in saved {
            for step in [1, 3, 4096] { #expect(try read(bytes, step: step) == ["+a b 1", "c d 2"]) }
        }
        #expect(try read("key_id,public_key,counter\n\"a,b,1\nc,d,2\n".bytes, step: 9) == ["bad", "c d 2"])
        let wide = "\u{feff}key_id,public_key,counter\n𝄞,b,1".utf16.flatMap { Bytes(bigEndian: UInt64($0), count: 2) }
        #expect(try read(wide, step: 1) == ["𝄞 b 1"])
        #expect(throws: Malformed.self) { try read("a,b,1\n".bytes, step: 9) }
    }

    @Test func exportAndImportMoveADeploymentFromSQLiteToRedis() async throws {
        try await withGateway {
            $0.apple = [Simulation.fraudMetricSetting]
        } test: { old in
            let apps = [
                try await old.iPhone().enroll(), try await old.android().enroll(), try await old.android().enroll(),
            ]
            try await apps[0].renew(withEvidence: true)
            _ = try await apps[0].call(get("/a", ("X-Sample-User", "=1+1;\"x")))
            _ = try await old.admin("POST", "/api/installs/\(apps[2].installID)/revoke")
            try await eventually("the fraud metric") {
                try await old.story(of: apps[0])["facts"]["fraud_metric"] != .null
            }
            let file = old.scratch.path + "/all.jsonl"
            #expect(try await attestgate("installs", "export", file, "--policy", old.writePolicy()).status == 0)
            let csv = try await attestgate("installs", "export", "--format", "csv", "--policy", old.writePolicy())
                .output
            #expect(csv.contains(",\"'=1+1;\"\"x\","))

            try await withGateway {
                $0.store = .redis
            } test: { new in
                #expect(try await attestgate("installs", "import", file, "--policy", new.writePolicy()).status == 0)
                for app in apps {
                    #expect(try await new.story(of: app) == old.story(of: app))
                    app.client = new.client
                    app.origin = new.client.url.origin
                }
                #expect(try await new.admin("GET", "/api/users/=1+1;%22x").json["installs"].array?.count == 1)
                #expect(try await new.redis?.cli("zcard", "attestgate:due") == "1")
                for app in apps.prefix(2) { try await app.renew() }
                #expect(try await new.outcome(apps[2].renewal(withEvidence: false)) == "install_revoked")
            }
        }
    }
}
