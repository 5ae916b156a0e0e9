import TestSupport
import Testing

struct AmbiguousColumnTests {
    private func doubts(_ name: String, _ values: [String], given options: [String] = []) throws -> [String] {
        var pieces = [[], (["public_key,counter,\(name)"] + values.map { "k,1,\($0)" }).joined(separator: "\n").bytes]
        let meanings = try #require(ColumnMeanings(options))
        return try ColumnSurvey.doubts(given: meanings) { pieces.removeLast() }.map { "\($0.line): \($0.text)" }
    }

    @Test(arguments: [
        (
            "account_status", ["ok", "Banned"],
            "3: the column account_status holds a word for a ban, such as Banned; add --column account_status=status"
        ),
        ("is_locked", ["false", "true"], "--column is_locked=revoked if true bans the key"),
        ("is_locked", ["0", "", "1"], "holds flags"), ("ok", ["t", "f"], "holds flags"),
        ("mixed", ["?", "TRUE"], "holds flags"), ("level", ["perm_banned"], "a word for a ban"),
        ("Risk Level", ["locked"], "--column 'Risk Level=status'"),
        ("apple_environment", ["production", "development"], "--column apple_environment=environment"),
        ("guid", ["\\x" + "appattestdevelop".hex], "holds an environment"),
        (
            "meta", [#""{""seen"": 3, ""stage"": ""sandbox"", ""name"": ""a long enough name""}""#],
            "holds an environment"
        ),
    ])
    func aColumnThatMayHoldABanOrAnEnvironmentIsAmbiguous(name: String, values: [String], expected: String) throws {
        let told = try doubts(name, values)
        #expect(told.count == 1 && told[0].contains(expected), "\(told)")
        #expect(try doubts(name, values, given: [name.uppercased().replacing("_", with: " ") + "=ignore"]) == [])
    }

    @Test(arguments: [
        ("user_id", ["0", "1", "2"]), ("country", ["no", "se"]), ("gender", ["f", "m"]), ("note", ["", "NULL"]),
        ("created_at", ["2026-01-02"]), ("city", ["Bangor"]), ("", ["0", "1"]), ("revoked", ["true"]),
    ])
    func otherColumnsAreNot(name: String, values: [String]) throws { #expect(try doubts(name, values) == []) }

    @Test func aMeaningForNoColumnIsASlip() {
        #expect(throws: Malformed.self) { try doubts("locked_at", ["2026-01-02"], given: ["lock_at=revoked"]) }
        #expect(ColumnMeanings(["a=banned"]) == nil && ColumnMeanings(["a"]) == nil)
    }

    @Test func nothingIsStoredUntilTheOptionSettlesIt() async throws {
        try await withPipeline { fixture in
            let apps = try (0..<3).map { _ in try fixture.iPhone() }
            let keys = apps.map { $0.iPhone.attestKey.p256!.point.hex }
            // The doubt lies beyond the first batch.
            let rows =
                ["public_key,counter,is_locked,stage"] + Array(repeating: "\(keys[0]),1,,", count: 2500)
                + ["\(keys[1]),1,true,", "\(keys[2]),1,,development"]
            let (file, policy) = try (
                fixture.scratch.write("keys.csv", rows.joined(separator: "\n")), fixture.writePolicy()
            )
            let stopped = try await attestgate("installs", "import", file, "--policy", policy)
            #expect(stopped.status == 1 && stopped.errors.contains("keys.csv:2502: the column is_locked holds flags"))
            #expect(try await fixture.admin("GET", "/api/installs").json["installs"] == .array([]))

            let options = "--column is_locked=revoked --column stage=environment"
            let piped = try Child([
                "sh", "-c", "cat \(file) | \(Child.attestgate) installs import - --policy \(policy) \(options)",
            ])
            #expect(try await piped.end() == 0 && piped.output.hasPrefix("Imported 3 new"), "\(piped.errors)")
            var found: [String] = []
            for app in apps {
                let install = try await fixture.admin("GET", "/api/installs/" + app.iPhone.keyID.base64URL).json
                found.append(install["revoked_at"] == .null ? install["tier"].string ?? "" : "revoked")
            }
            #expect(found == ["strong", "revoked", "low"])
        }
    }
}
