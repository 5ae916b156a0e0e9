import TestSupport
import Testing

struct CommandTests {
    let scratch = try! Scratch()

    @Test func theDemoMeetsEveryOutcome() async throws {
        let result = try await attestgate("demo")
        #expect(result.status == 0 && result.output.pieces("\n").count { $0.hasPrefix("  ok") } == 10)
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
        try await withPipeline { fixture in
            let listed = try await attestgate("installs", "list", "--app", "shpo", "--policy", fixture.writePolicy())
            #expect(listed.status == 0 && listed.errors.contains("no app named shpo; it has shop"))
            fixture.setup.edit = { $0.replacing("sqlite:store.db", with: "sqlite:absent/store.db") }

            let checked = try await attestgate("check", "--policy", fixture.writePolicy())

            #expect(checked.status == 0 && checked.errors.contains("absent/ does not exist"))
        }
    }

    @Test func checkOpensTheCandidate() async throws {
        try await withPipeline { fixture in
            let sound = fixture.policyText(fixture.setup)
            let path = try fixture.scratch.write("live.yaml", sound + "\ncandidate: next.yaml\n")
            for (candidate, status) in [(nil, 1), ("routes: 7", 1), (sound, 0)] {
                if let candidate { _ = try fixture.scratch.write("next.yaml", candidate) }
                for checked in try await [
                    attestgate("check", "--policy", path), attestgate("check", "--no-secrets", "--policy", path),
                ] {
                    #expect(checked.status == status && checked.errors.contains("next.yaml") == (status == 1))
                }
            }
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
        try await withPipeline {
            $0.session = "keys: [\(key)]"
            $0.edit = { $0.replacing("    debug:\n", with: "    debug:\n      \(lines[6])\n") }
        } test: { fixture async throws in
            #expect(try await SimulatedApp(DebugDevice(credential: lines[2]), fixture.client).enroll().tier == "debug")
        }
    }

    @Test func explainAndShowSayWhatCostAnInstallItsTier() async throws {
        try await withPipeline { fixture in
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
                    attestgate("explain", "--policy", path, "GET", "/low/../a").status,
                ] == [1, 1])
            #expect(
                try await attestgate("explain", "--policy", path, "GET", "/Low/a").output.contains("must also meet"))
        }
    }

    @Test func explainNamesTheMethodsThatHaveARouteAndOnlyWhatAppliesToCallers() async throws {
        let policy = try scratch.write(
            "policy.yaml",
            """
            upstreams: {api: "http://127.0.0.1:9"}
            callers: {job: {addresses: [203.0.113.0/24]}}
            routes: [{path: /reports, methods: [POST], apps: [], callers: [job]}]
            """)
        let unrouted = try await attestgate("explain", "--policy", policy, "GET", "/reports").output
        #expect(unrouted.contains("This path has a route only for POST."))
        let routed = try await attestgate("explain", "--policy", policy, "POST", "/reports").output
        #expect(routed.contains("job") && !routed.contains("proof") && !routed.contains("tier"), "\(routed)")
    }

    @Test func checkConnectTriesTheStoreTheUpstreamsAndTheVendors() async throws {
        try await withGateway(binary: true) {
            $0.store = .redis
            $0.apple = [Simulation.fraudMetricSetting]
        } test: { fixture in
            _ = try await attestgate("check", "--connect", "--policy", fixture.writePolicy())
            try await fixture.redis?.cli("config", "set", "appendonly", "no")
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
            facts[path] = try JSON(parsing: result.output)["facts"]
        }
        let sony = facts["android/vectors/chains/xperia10iii-a13-tee-ec-factory-expired.json"] ?? .null
        #expect([sony["manufacturer"], sony["model"], sony["os_version"]] == ["Sony".json, "SO-52B".json, "13".json])
    }
}
