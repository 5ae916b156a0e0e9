import TestSupport
import Testing

struct TransferTests {
    @Test func keysFromAnEarlierBackendWorkAndNoCounterIsLowered() async throws {
        try await withPipeline {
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
            let faults = first.errors.pieces("\n").filter { $0.hasPrefix(file) }
            #expect(faults.map { $0.pieces(":")[1] } == ["2", "3", "9", "10"])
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

    @Test(arguments: [false, true]) func aBanReachesAKnownInstallAndIsNeverLifted(onRedis: Bool) async throws {
        try await withPipeline {
            if onRedis { $0.store = .redis }
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            func importing(_ values: String) async throws -> (status: Int, output: String, errors: String) {
                let key = app.iPhone.attestKey.p256!.point.hex
                let text = "id,public_key,counter,revoked,env,note\n7,\(key),\(values),x"
                let file = try fixture.scratch.write("keys.csv", text)
                return try await attestgate("installs", "import", file, "--policy", fixture.writePolicy())
            }
            let demoted = try await importing("0,f,sandbox")
            #expect(demoted.status == 1 && demoted.errors.contains("is stored as a production one"))
            #expect(try await fixture.details(of: app)["revoked_at"] == .null)

            let banned = try await importing("1500000,t,")
            #expect(banned.status == 0 && banned.output == "Imported 0 new, 1 already known, 0 bad.\n")
            #expect(banned.errors.hasSuffix("Ignored columns: id, note.\nMarked as revoked: 1.\n"))

            #expect(try await importing("0,false,").status == 0)
            #expect(try await fixture.details(of: app)["counter"] == .int(1_500_000))
            #expect(try await fixture.outcome(app.renewal(withEvidence: false)) == "install_revoked")
        }
    }

    @Test func aRevocationSurvivesACSVExport() async throws {
        try await withPipeline { old in
            let app = try await old.iPhone().enroll()
            let file = old.scratch.path + "/all.csv"
            _ = try await old.admin("POST", "/api/installs/\(app.installID)/revoke")
            _ = try await attestgate("installs", "export", file, "--policy", old.writePolicy())
            try await withPipeline { new in
                _ = try await attestgate("installs", "import", file, "--policy", new.writePolicy())
                let story = try await new.details(of: app)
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
                    "\($0[.keyID][0].text) \($0[.publicKey][0].text) \($0[.counter][0].text)"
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
                try await old.details(of: apps[0])["facts"]["fraud_metric"] != .null
            }
            let file = old.scratch.path + "/all.jsonl"
            #expect(try await attestgate("installs", "export", file, "--policy", old.writePolicy()).status == 0)
            let csv = try await attestgate("installs", "export", "--format", "csv", "--policy", old.writePolicy())
                .output
            #expect(csv.contains(",\"'=1+1;\"\"x\","))

            try await withPipeline {
                $0.store = .redis
            } test: { new in
                #expect(try await attestgate("installs", "import", file, "--policy", new.writePolicy()).status == 0)
                for app in apps {
                    // Networks stay behind, since nothing could end them in a file.
                    var expected = try await old.details(of: app)
                    expected["network"] = .null
                    #expect(try await new.details(of: app) == expected)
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
