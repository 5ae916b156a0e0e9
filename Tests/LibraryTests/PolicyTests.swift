import Foundation
import TestSupport
import Testing

let smallestPolicy = """
    upstreams:
      api: http://127.0.0.1:9000
    apps:
      shop:
        apple:
          app_ids: [ABCDE12345.com.example.shop]

    """

func load(_ text: some ByteSource, environment: [String: String] = [:]) throws(PolicyError) -> Policy {
    try Policy(yaml: Bytes(text.slice), path: "dir/p.yaml") { environment[$0] }
}

func mistakes(in text: some ByteSource) -> String {
    do { _ = try load(text) } catch { return error.description }
    return "none"
}

struct PolicyTests {
    @Test func theSmallestPolicyHasTheDocumentedDefaults() throws {
        let policy = try load(smallestPolicy + "routes:\n  - path: /**")
        let demands = policy.routes.all[0].requirements
        #expect(
            demands.proof == .signed && demands.tier == "standard" && demands.mode == "enforce"
                && !demands.forwardsOnOutage)
        #expect(
            policy.listen.description == "127.0.0.1:8080" && policy.admin == nil
                && policy.store == .sqlite(path: "dir/attestgate.db"))
        #expect(
            policy.session.ttl == .minutes(10) && policy.limits.maxSignedBody == 1 << 20
                && policy.limits.enrollments.description == "80/s")
        #expect(policy.tiers.names == ["strong", "standard", "low", "debug", "unproven"])
    }

    @Test(arguments: [
        "minimal", "bank", "leaderboard", "exam", "grapheneos", "firebase-migration", "third-party-key", "accounts",
    ])
    func theExamplesLoad(name: String) throws {
        let path = "\(projectRoot)/policies/\(name).yaml"
        #expect(
            try !Policy(yaml: File.read(path), path: path) { _ in "a value from the environment" }.routes.all.isEmpty)
    }

    /// Each file is a policy with one mistake. Its last line is `# expect: ` and a part of the message.
    static let mistakesFolder = "\(projectRoot)/Tests/PolicyMistakes"
    static let mistakeFiles = ((try? FileManager.default.contentsOfDirectory(atPath: mistakesFolder)) ?? [])
        .filter { $0.hasSuffix(".yaml") }.sorted()

    @Test func theMistakeFilesAreFound() { #expect(Self.mistakeFiles.count >= 30) }

    @Test(arguments: mistakeFiles) func aMistakeIsToldWithItsPlaceAndFix(file: String) throws {
        let text = try File.read("\(Self.mistakesFolder)/\(file)").text
        let expected = try #require(text.firstMatch(of: /\n# expect: (.+)/)).1
        let told = mistakes(in: text)
        #expect(told.contains(expected) && told.hasPrefix("dir/p.yaml:") && !told.contains("\n"), "\(told)")
    }

    @Test func allMistakesAreToldAtOnceAndSecretsAreNot() {
        let told = mistakes(
            in: "listen: nowhere\nstore: redis//:hunter2@h\n" + smallestPolicy + "routes: [{path: a}]\nlogs: {}")
        #expect(
            told.pieces("\n").map { $0.pieces(":")[1] } == ["1", "2", "9", "10"] && !told.contains("hunter2"), "\(told)"
        )
    }

    @Test func filesAsPeopleSaveThemMeanTheSame() throws {
        let clean =
            smallestPolicy
            + "routes:\n  - &open {path: /a, proof: None}\n  - {<<: *open, path: /b}\n  - {path: /**, mode: Observe, step_up: Yes}\n"
        let utf16 = { (isBig: Bool) in
            ("\u{feff}" + clean).utf16.flatMap {
                isBig ? [UInt8($0 >> 8), UInt8($0 & 255)] : [UInt8($0 & 255), UInt8($0 >> 8)]
            }
        }
        for saved in [
            clean.bytes, clean.replacing("\n", with: "\r\n").bytes, [0xef, 0xbb, 0xbf] + clean.bytes,
            ("---\n" + clean + "...\n").bytes, utf16(true), utf16(false),
        ] {
            let routes = try load(saved).routes.all.map {
                "\($0.name) \($0.requirements.proof) \($0.requirements.mode) \($0.requirements.stepUp != .nobody)"
            }
            #expect(routes == ["/a none enforce false", "/b none enforce false", "/** signed observe true"])
        }
        #expect(mistakes(in: "# caf".bytes + [0xe9] + ("\n" + clean).bytes).contains("save it as UTF-8"))
    }

    @Test func bombsAndHugeFilesAreRefused() {
        let bomb = (1...30).reduce("a0: &a0 [x, x]\n") { $0 + "a\($1): &a\($1) [*a\($1 - 1), *a\($1 - 1)]\n" }
        #expect(mistakes(in: bomb).contains("expands to more than"))
        #expect(mistakes(in: String(repeating: "[", count: 100_000)).contains("nest deeper"))
        #expect(mistakes(in: Bytes(repeating: 35, count: Policy.maximumFileSize + 1)).contains("larger than 4 MiB"))
    }

    @Test func theEnvironmentAndRedisAddressesAreRead() throws {
        let policy = try load(
            smallestPolicy + "routes: [{path: /a}]\nsession: {keys: k.pem}\nstore: rediss://me:${SECRET}@[::1]:7000/3",
            environment: ["SECRET": "p%40ss"])
        guard case .redis(let redis, let tls) = policy.store else { throw Malformed("not Redis") }
        #expect(
            redis.username == "me" && redis.password == "p@ss" && redis.database == 3 && tls != nil
                && redis.seeds == [HostPort("[::1]:7000")])
    }
}

struct TierTests {
    @Test(arguments: [
        ("bundle_version: ['>= 1.10']", ["1.9"], false), ("bundle_version: ['>= 1.10']", ["1.10.0"], true),
        ("bundle_version: [1.10]", ["1.1"], false),
        ("bundle_version: ['< 5']", [], false), ("bundle_version: ['< 5']", ["beta"], false),
        ("bundle_version: ['< 5', unreported]", [], true),
        ("bundle_version: {not: [3, 4]}", [], false), ("bundle_version: [{not: [3, 4]}]", ["5"], true),
        ("bundle_version: {not: [3]}", ["5", "3"], false),
    ])
    func conditionsHoldAsDocumented(condition: String, values: [String], holds: Bool) throws {
        let tiers = try load(smallestPolicy + "routes: [{path: /a}]\ntiers: [{name: standard, apple: {\(condition)}}]")
            .tiers
        #expect((tiers.tier(for: Facts(["bundle_version": values]), on: .apple) != nil) == holds)
        #expect(tiers.tier(for: Facts(), on: .android) == nil)
    }

    /// What an Android phone can withhold is a whole piece of evidence.
    @Test func withholdingEvidenceNeverRaisesADefaultTier() {
        var random = Seeded(3)
        var reached: Set<String> = []
        for _ in 0..<5000 {
            var facts = Facts()
            for fact in Fact.all(on: .android) {
                if case .choice(let names) = fact.kind { facts[fact] = [names.randomElement(using: &random)!] }
            }
            facts.set(.testing, Bool.random(using: &random))
            facts.set(.patchAge, Int.random(in: 0...500, using: &random))
            let tier = Tiers.standard.tier(for: facts, on: .android)!
            reached.insert(tier)
            for withheld in [Fact.fromPlay, Fact.fromKeyAttestation] + Fact.all(on: .android).map({ [$0] }) {
                var fewer = facts
                for fact in withheld { fewer[fact] = [] }
                #expect(Tiers.standard.tier(tier, reaches: Tiers.standard.tier(for: fewer, on: .android)!))
            }
        }
        #expect(reached == ["strong", "standard", "low"])
    }
}

struct RoutingTests {
    let routes = try! load(
        smallestPolicy + """
            routes:
              - {name: admin, path: /admin/**}
              - {name: edit, path: /items/*/edit}
              - {name: pay, path: /pay, methods: [POST]}
              - {name: page, path: /page, methods: [GET]}
              - {name: deep, path: /a/**/z}
              - {name: open, path: /**, proof: none}
            """
    ).routes

    private func match(_ method: String, _ path: String, overrides: [String] = []) -> String {
        switch routes.match(method: method, overrides: .init(methods: overrides), host: [], path: path.slice) {
        case .route(let route): route.name
        case .none: "none"
        case .ambiguous, .several: "ambiguous"
        }
    }

    @Test(arguments: [
        ("/admin", "admin"), ("/admin/", "admin"), ("/admin/x/y", "admin"), ("/administer", "open"),
        ("/items/7/edit", "edit"), ("/a/z", "deep"),
        ("/a/z/b/z", "deep"), ("/", "open"), ("/files/a%2Fb", "open"), ("/files/A;v=1//b.c/", "open"),
        ("/admin/100%", "admin"), ("/files/..a", "open"),
    ])
    func ordinaryPathsSelectTheirRoute(path: String, name: String) { #expect(match("GET", path) == name) }

    @Test(arguments: [
        "/Admin", "/%61dmin", "//admin", "/admin;x", "/admin%2Fx", "/%2561dmin", "/;/admin", "/page/", "/x/../admin",
        "/x/%2e%2E/admin", "/x/..;/admin",
        "/x/%252e%252e/y", "/./x", "/x\\y", "/x%5Cy", "/x%00", "/item%C5%BF/7/edit", "/ITEMS/a%2Fb/edit",
        "/items//7/edit", "//host/admin",
    ])
    func aPathWithTwoReadingsNeverSelectsOneRoute(path: String) { #expect(match("GET", path) == "ambiguous") }

    @Test func methodsAreReadTwiceToo() {
        #expect([match("HEAD", "/page"), match("POST", "/pay"), match("GET", "/pay")] == ["page", "pay", "open"])
        #expect(match("GET", "/pay", overrides: ["post"]) == "ambiguous" && match("post", "/pay") == "ambiguous")
        #expect(match("POST", "/admin", overrides: ["DELETE"]) == "admin")
    }

    @Test func onceARouteHasHostsNoOtherHostIsServed() throws {
        let table = try load(
            smallestPolicy + "routes: [{name: a, path: /a, hosts: [API.example.com]}, {name: b, path: /**}]"
        ).routes
        let names = ["api.example.com.:8443", "other.example.com", ""].map { host in
            if case .route(let route) = table.match(method: "GET", host: host.slice, path: "/a".slice) {
                route.name
            } else {
                "refused"
            }
        }
        #expect(names == ["a", "refused", "refused"])
    }

    /// Upstreams are modelled here apart from the gateway's own readings, each taking some normalizations in some order.
    @Test func noSpellingOfAPathReachesAWeakerRoute() {
        var random = Seeded(4)
        let normalizations: [(String) -> String] = [
            { $0.removingPercentEncoding ?? $0 }, { $0.lowercased() }, { $0.replacing(/\/+/, with: "/") },
            { $0.replacing(/;[^\/]*/, with: "") },
            { $0.count > 1 && $0.hasSuffix("/") ? String($0.dropLast()) : $0 },
        ]
        let pieces = [
            "admin", "ADMIN", "%61dmin", "items", "7", "edit", "Edit", "page", "/", "/", "/", "%2F", ";", ";x", "%3B",
            "a", "z",
        ]
        var open = 0
        for _ in 0..<4000 {
            let path =
                "/"
                + (0..<Int.random(in: 1...6, using: &random)).map { _ in pieces.randomElement(using: &random)! }
                .joined()
            guard match("GET", path) == "open" else { continue }
            open += 1
            for _ in 0..<6 {
                let read = normalizations.filter { _ in Bool.random(using: &random) }.shuffled(using: &random).reduce(
                    path
                ) {
                    $1($0)
                }
                #expect(
                    read.wholeMatch(of: /\/admin(\/.*)?|\/items\/[^\/]+\/edit|\/page|\/a(\/.*)?\/z/) == nil,
                    "\(path) reads as \(read)")
            }
        }
        #expect(open > 1000)
    }
}
