import TestSupport
import Testing

struct NamedFileTests {
    private func mistakes(_ settings: String, file: String) throws -> String {
        let policy = try load(smallestPolicy + settings)
        var files = FileLoader { _ in file.bytes }
        _ = PersistedOperations(policy.routes, files: &files)
        _ = CallerKeys(policy.callers, files: &files)
        return files.errors.description
    }

    @Test func aMistakeInAManifestIsToldAtItsOwnLine() throws {
        let routes =
            "routes: [{path: /a, graphql: {persisted: manifest.json, rules: [{fields: [query.a], tier: strong}]}}]"
        let told = try mistakes(routes, file: "{\n\"a1\": \"{a}\",\n\"b2\": \"query B { b(c: \"d\") }\"\n}")
        #expect(
            told.hasSuffix("manifest.json:3:24: this is not valid JSON; put \\ before a quote that is inside a string"))
    }

    @Test(arguments: [
        ("\nAAAA\n", "1:1: this PEM block has no END line"),
        ("\\nAAAA\\n-----END A-----", "1:27: this does not belong"),
        ("\nAAAA\nAA…\n-----END A-----", "3:3: this does not belong"),
        ("\nAAAAA\n-----END A-----", "1:1: this PEM block has lost"),
    ])
    func soIsDamageInAKey(rest: String, expected: String) throws {
        let settings = "callers: {a: {jwt: {keys: a.pem, issuer: b, audience: c}}}\nroutes: [{path: /a, callers: [a]}]"
        let told = try mistakes(settings, file: "-----BEGIN PUBLIC KEY-----" + rest)
        #expect(told.contains("a.pem:" + expected), "\(told)")
    }
}
