import Foundation
import TestSupport
import Testing

/// A directory of policy files, read as the commands read them.
struct PolicyDirectory {
    let scratch = try! Scratch()

    init(_ files: [String: String]) throws {
        for (name, text) in files {
            try FileManager.default.createDirectory(
                atPath: File.directory(of: path(name)), withIntermediateDirectories: true)
            try scratch.write(name, text)
        }
    }

    func path(_ name: String = "policy.yaml") -> String { "\(scratch.path)/\(name)" }
    func policy() throws -> Policy { try Policy(path: path()) }

    /// What a pipeline leaves unchecked.
    func checkWithoutSecrets() throws -> [String] {
        let reader = PolicyReader()
        let loaded = try reader.policyWithoutSecrets(at: path())
        _ = try Configuration(loaded.policy, makingKey: false, files: reader.files(excusing: loaded.unchecked))
        return loaded.unchecked.map { shortened($0.description) }
    }

    func mistakes(withSecrets: Bool = true) -> String {
        do {
            if withSecrets { _ = try Configuration(policy(), makingKey: false) } else { _ = try checkWithoutSecrets() }
        } catch { return shortened("\(error)") }
        return "none"
    }

    private func shortened(_ text: String) -> String { text.replacing(scratch.path + "/", with: "") }
}

struct IncludeTests {
    private let root = "include: [teams/*.yaml]\n" + smallestPolicy + "routes: [{name: last, path: /**}]\n"

    @Test func theRevisionChangesWithAnIncludedFile() throws {
        let directory = try PolicyDirectory(["policy.yaml": root, "teams/a.yaml": "routes: [{path: /a}]"])
        let before = try directory.policy().revision
        #expect(try directory.policy().revision == before)
        File.remove(directory.path("teams/a.yaml"))
        try directory.scratch.write("teams/a.yaml", "routes: [{path: /a, tier: strong}]")
        #expect(try directory.policy().revision != before)
    }

    @Test func filesAreAddedInNameOrderAheadOfTheOwnRoutes() throws {
        let directory = try PolicyDirectory([
            "policy.yaml": root.replacing("path: /**", with: "path: /**, upstream: api"),
            "teams/b.yaml": """
            include: more/c.yaml
            routes: [{name: b, path: /b, upstream: pay, apps: [pos], callers: [job]}]
            upstreams: {pay: "http://127.0.0.1:9001"}
            """,
            "teams/more/c.yaml": "routes: {name: c, path: /c, upstream: api}",
            "teams/a.yaml": """
            routes: [{name: a, path: /a, upstream: api}]
            apps: {pos: {apple: {app_ids: ABCDE12345.pos}}}
            callers: {job: {addresses: 10.0.0.0/8}}
            """,
            "teams/later.yaml": "# nothing yet\n", "teams/.a.yaml": "an editor's copy", "teams/a.yaml~": "another",
        ])
        let policy = try directory.policy()
        #expect(policy.routes.all.map(\.name) == ["a", "c", "b", "last"])
        #expect(policy.apps.map(\.name) == ["pos", "shop"] && policy.upstreams.map(\.name) == ["pay", "api"])
        #expect(policy.routes.all[2].position.description == directory.path("teams/b.yaml:2:10"))
    }

    @Test func patternsKeepTheirOrderAndAFileCountsOnce() throws {
        let directory = try PolicyDirectory([
            "[x]/policy.yaml": smallestPolicy + "include: [t/z.yaml, t/*.yaml]",
            "[x]/t/a.yaml": "routes: [{path: /a}]", "[x]/t/z.yaml": "routes: [{path: /z}]",
        ])
        #expect(try Policy(path: directory.path("[x]/policy.yaml")).routes.all.map(\.name) == ["/z", "/a"])
    }

    @Test func aPathStartsFromItsOwnFile() throws {
        let directory = try PolicyDirectory([
            "policy.yaml": root, "teams/issuer": "the team's\n", "issuer": "the root's\n",
            "teams/a.yaml": "callers: {site: {jwt: {keys: site.pem, issuer: '${file:issuer}', audience: a}}}",
        ])
        guard case .jwt(let rule) = try directory.policy().callers[0].conditions[0], case .files(let keys) = rule.keys
        else { throw Malformed("no keys") }
        #expect(rule.issuers[0] == "the team's" && keys[0].path == directory.path("teams/site.pem"))
    }

    @Test(arguments: [
        ("include: other/*.yaml", "teams/a.yaml:1:10: `other/*.yaml` matches no file"),
        ("include: gone.yaml", "teams/a.yaml:1:10: `gone.yaml` matches no file"),
        ("include: a.yaml", "teams/a.yaml:1:10: teams/a.yaml would include itself"),
        ("include: ../policy.yaml", "teams/a.yaml:1:10: teams/../policy.yaml would include itself"),
        ("include: '**/x.yaml'", "teams/a.yaml:1:10: ** does not reach into directories"),
        ("include: ../teams", "teams/a.yaml:1:10: cannot read teams/../teams: Is a directory"),
        ("", "policy.yaml:1:11: teams/a.yaml is empty"),
        ("- path: /a", "teams/a.yaml:1:1: this file has no keys"),
        ("routes: [", "teams/a.yaml:2:1: this is not valid YAML"),
        ("listen: 127.0.0.1:1", "teams/a.yaml:1:1: unknown key `listen` in `an included file`"),
        ("routes: [{path: /a, prof: none}]", "teams/a.yaml:1:21: unknown key `prof`"),
        ("routes: [{path: /a, name: last}]", "policy.yaml:8:17: another route is named `last`"),
        (
            "routes: [{path: /**}]",
            "policy.yaml:8:10: the route `/**` is unreachable, because `/**` on line 1 of teams/a"
        ),
        (
            "upstreams: {api: 'http://a'}",
            "policy.yaml:3:3: `api` is already among the `upstreams` on line 1 of teams/a"
        ),
        ("apps: {shop: {debug: []}}", "policy.yaml:5:3: `shop` is already among the `apps` on line 1 of teams/a.yaml"),
        (
            "apps: {b: {apple: {app_ids: ABCDE12345.com.example.shop}}}",
            "policy.yaml:7:17: this `app_ids` is already used on line 1 of teams/a.yaml"
        ),
    ])
    func aMistakeIsToldInItsOwnFile(included: String, expected: String) throws {
        let told = try PolicyDirectory(["policy.yaml": root, "teams/a.yaml": included]).mistakes()
        #expect(told.hasPrefix(expected) && !told.contains("\n"), "\(told)")
    }

    @Test func depthAndNumberAreBounded() {
        func mistakes(paths: @escaping (String) -> [String]) -> String {
            var inputs = PolicyInputs { _ in nil }
            inputs.paths = paths
            inputs.read = { ($0.hasPrefix("deep") ? "include: \($0)x" : "# none").bytes }
            do { _ = try Policy.load("include: deep".bytes, path: "p", inputs: inputs) } catch { return "\(error)" }
            return "none"
        }
        #expect(mistakes { [$0] }.contains("nest deeper than 8"))
        #expect(mistakes { _ in (0...1000).map(String.init) }.contains("more than 1000 files"))
    }
}

struct SecretFileTests {
    private let rest = smallestPolicy + "routes: [{path: /**}]\n"

    @Test(arguments: ["pass word", "pass word\n", "pass word\r\n", "\u{feff}pass word\r\n"])
    func theTextIsTakenWithoutItsLastLineBreak(saved: String) throws {
        let text = rest + "alerts: {secret: 'a-${file:s/secret}-$${file:b}'}"
        let directory = try PolicyDirectory(["policy.yaml": text, "s/secret": saved])
        #expect(try directory.policy().alerts.secret == "a-pass word-${file:b}")
    }

    @Test func itsPathMayHoldAVariableAndItsTextIsNotReadAgain() throws {
        var inputs = PolicyInputs { $0 == "CREDENTIALS" ? "/run/c" : nil }
        inputs.read = { "${HOME} in \($0)".bytes }
        let text = rest + "alerts:\n  secret: ${file:${CREDENTIALS}/alerts}"
        #expect(
            try Policy.load(text.bytes, path: "p", inputs: inputs).policy.alerts.secret == "${HOME} in /run/c/alerts")
    }

    @Test(arguments: [
        ("gone", "cannot read gone: No such file"), ("s", "cannot read s: Is a directory"),
        ("s/empty", "s/empty is empty"), ("s/binary", "s/binary is not text"), ("s/long", "s/long is not text"),
        ("", "`${file:}` names no file"),
    ])
    func aFileThatWillNotDoIsNamed(path: String, expected: String) throws {
        let directory = try PolicyDirectory([
            "policy.yaml": "alerts: {secret: '${file:\(path)}'}\n" + rest, "s/empty": "\n", "s/binary": "a\0b",
            "s/long": String(repeating: "a", count: 65537),
        ])
        #expect(directory.mistakes().hasPrefix("policy.yaml:1:18: " + expected), "\(directory.mistakes())")
    }

    @Test(arguments: [
        "listen: X", "session: {keys: [X]}", "session: {ttl: X}", "log: {access: X}", "admin: {listen: X, token: X}",
        "tls: {certificate: X, key: X}", "store: X", "include: X", "routes: [{path: X}]",
        "routes: [{path: /a, tier: X}]",
        "listen: '\"${file:secret}\"'",
    ])
    func itsTextIsInNoMessage(setting: String) throws {
        let text =
            (setting.hasPrefix("routes") ? smallestPolicy : rest) + setting.replacing("X", with: "'${file:secret}'")
        let directory = try PolicyDirectory(["policy.yaml": text, "secret": "hunter2\n"])
        let told = directory.mistakes()
        #expect(told.hasPrefix("policy.yaml:") && !told.contains("hunter2"), "\(told)")
        let inPipeline = (try? directory.checkWithoutSecrets().joined()) ?? directory.mistakes(withSecrets: false)
        #expect(!inPipeline.contains("hunter2"))
    }
}

struct NoSecretsTests {
    private let production = """
        listen: ${UNSET_LISTEN}
        admin: {listen: 127.0.0.1:8080, token: "${file:/nowhere/token}"}
        proxy_protocol: true
        trusted_proxies: ["${UNSET_BALANCER}"]
        tls: {certificate: tls.pem, key: tls.key}
        store: {url: "${UNSET_REDIS}", tls: {}}
        session: {keys: ["${UNSET_KEY}"]}
        upstreams: {api: "https://${UNSET_HOST}:9000"}
        callers: {partner: {client_certificate: {ca: partners.pem}}}
        apps:
          shop:
            android:
              package: com.example.shop
              certificates: ${UNSET_DIGEST}
              decryption_key: \(Bytes(repeating: 0, count: 32).base64)
              verification_key: ${UNSET_PLAY}
        routes: [{path: /**, callers: partner}]
        """

    @Test func whatIsAbsentIsListedAndStillFailsAFullCheck() throws {
        let directory = try PolicyDirectory(["policy.yaml": production])
        let unchecked = try directory.checkWithoutSecrets()
        #expect(unchecked.map { $0.pieces(":")[1] } == ["1", "2", "4", "5", "5", "6", "7", "8", "9", "14", "16"])
        #expect(unchecked[0] == "policy.yaml:1:9: the environment variable UNSET_LISTEN is not set")
        #expect(directory.mistakes().contains("UNSET_LISTEN is not set"))
    }

    @Test(arguments: [
        ("proxy_protocol", "proxy_protocl", "unknown key"), ("partners.pem", "junk.pem", "junk.pem"),
        ("callers: partner", "mode: '${UNSET_MODE}'", "UNSET_MODE is not set; supply it, since it decides requests"),
        ("package:", "min_version: ${UNSET_VERSION}\n      package:", "UNSET_VERSION is not set"),
        ("listen: $", "include: ${UNSET_TEAM}.yaml\nlisten: $", "UNSET_TEAM is not set"),
        ("callers: partner", "graphql: {persisted: gone.json, rules: {fields: query.a, tier: strong}}", "gone.json"),
        ("${UNSET_DIGEST}", "${UNSET_DIGEST", "is not closed"),
    ])
    func everyOtherMistakeIsStillFound(old: String, new: String, expected: String) throws {
        let directory = try PolicyDirectory(["policy.yaml": production.replacing(old, with: new), "junk.pem": "junk"])
        let told = directory.mistakes(withSecrets: false)
        #expect(told.contains(expected) && !told.contains("\n"), "\(told)")
    }
}
