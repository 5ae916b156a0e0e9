import Gateway
import TestSupport
import Testing

/// In the files, KEY is a point in base64, HEX the same in hex, and so on.
struct ImportTests {
    static let key = simulation.sessionKey.p256!
    static let now = "2026-06-01T00:00:00Z"

    /// Each row as its counter, its environment unless that is production, and its revocation; or as its fault.
    private func read(_ template: String) throws -> [String] {
        let key = Self.key
        let pem = PEM.block("PUBLIC KEY", key.der)
        let values = [
            "KEY": key.point.base64, "HEX": key.point.hex, "DER": key.der.base64, "PEM": pem, "PEMHEX": pem.hex,
            "ID": key.point.sha256.base64, "IDHEX": key.point.sha256.hex, "IDTEXT": key.point.sha256.base64.hex,
            "WRAPPED": key.point.base64.prefix(76) + "\n" + key.point.base64.dropFirst(76),
            "ESCAPED": key.point.base64.prefix(76) + "\\n" + key.point.base64.dropFirst(76),
            "XY": (key.x + key.y).hex, "COSE": "a5010203262001215820\(key.x.hex)225820\(key.y.hex)",
            "JWK": key.jwk.serialized, "ARRAY": "\(key.point)",
        ]
        let bytes = template.pieces("%").map { values[$0] ?? $0 }.joined().bytes
        func rows(step: Int) throws -> [ImportReader.Row] {
            var reader = ImportReader()
            let pieces = stride(from: 0, to: bytes.count, by: step).map { Bytes(bytes[$0...].prefix(step)) }
            return try (pieces + [[]]).flatMap { try reader.rows(adding: $0) }
        }
        let whole = try rows(step: 65536)
        #expect(try rows(step: bytes.count > 10000 ? 999 : 1) == whole)
        let policy = try load(smallestPolicy + "routes: [{path: /a}]")
        return whole.map { row in
            do {
                let imported = try ImportedRow(
                    row.content.get(), .init(app: nil, environment: "production"), policy: policy,
                    at: Timestamp(rfc3339: Self.now)!)
                let record = try #require(imported.record)
                #expect(record.install.attestKey == key && record.install.id == key.point.sha256.base64URL)
                let words: [String?] = [
                    String(record.counter), record.install.facts["environment"]?.first { $0 != "production" },
                    record.revokedAt.map { $0.description == Self.now ? "revoked" : $0.description },
                ]
                return words.compactMap { $0 }.joined(separator: " ")
            } catch { return "bad \(row.line): \(error)" }
        }
    }

    private func read(column: String, value: String) throws -> String {
        try read("key_id,public_key,counter,\(column)\n%ID%,%KEY%,7,\(value)").joined(separator: "\n")
    }

    @Test(arguments: [
        ("revoked", "true"), ("revoked", "t"), ("is_revoked", "1"), ("isRevoked", "1.0"), ("active", "0"),
        ("status", "revoked"), ("Key Status", "BANNED"), ("is_enabled", "No"), ("banned", "Y"), ("blocked", "TRUE"),
        ("revoked,active", "f,f"), ("revoked,revoked", "f,t"), ("compromised,ban_reason", "t,fraud"),
    ])
    func aBanIsKept(column: String, value: String) throws {
        #expect(try read(column: column, value: value) == "7 revoked")
    }

    @Test(arguments: [
        ("revoked", "false"), ("revoked", "f"), ("revoked", "0"), ("revoked", ""), ("status", "active"),
        ("active", "t"), ("active", ""), ("revoked_at", "NULL"), ("revoked_at", "\\N"), ("deleted_at", "NaT"),
        ("deleted_at", "0000-00-00 00:00:00"), ("deleted_at", "0001-01-01T00:00:00Z"), ("ban_reason", ""),
        ("bank_id", "1"), ("id", "12"), ("platform", "iOS"), ("app", "com.example.shop"), ("note", "5\" screen"),
        ("aaguid", "61707061-7474-6573-7400-000000000000"), ("is_sandbox", "f"), ("sign_count", "3"),
    ])
    func otherValuesChangeNothing(column: String, value: String) throws {
        #expect(try read(column: column, value: value) == "7")
    }

    @Test(arguments: [
        ("revoked", "maybe"), ("active", "2"), ("status", "pending"), ("status", "1"), ("revoked_at", "01/02/2026"),
        ("deleted_at", "9999-12-31"), ("deleted_at", "1970-01-01 00:00:00"), ("revoked_at", "2026-01-02 03:04:05 PM"),
        ("ban_reason", "fraud"), ("banned_until", "2030-01-01"), ("platform", "android"), ("env", "staging"),
    ])
    func anUnclearValueMakesABadRowThatNamesIt(column: String, value: String) throws {
        let told = try read(column: column, value: value)
        #expect(told.hasPrefix("bad 2: expected") && told.contains("in \(column), saw \(value); "), "\(told)")
    }

    @Test(arguments: [
        ("2026-01-02 03:04:05.678901+00", "03:04:05.678"), ("2026-01-02 03:04:05", "03:04:05"),
        ("2026-01-02T04:04:05+0100", "03:04:05"), ("2026-01-02 08:34:05 +05:30", "03:04:05"),
        ("2026-01-02 03:04:05 UTC", "03:04:05"), ("2026-01-02 03:04:05 +0000 UTC", "03:04:05"),
        ("2026/01/02 03:04", "03:04:00"), ("2026-01-02", "00:00:00"), ("1767323045", "03:04:05"),
        ("1767323045678", "03:04:05.678"),
    ])
    func aTimeRevokes(value: String, expected: String) throws {
        for column in ["revoked_at", "deleted_at"] {
            #expect(try read(column: column, value: value) == "7 2026-01-02T\(expected)Z")
        }
    }

    @Test(arguments: [
        ("environment", "Sandbox"), ("env", "dev"), ("aaguid", "appattestdevelop"), ("is_development", "t"),
        ("aaguid", "\\x" + "appattestdevelop".hex), ("is_production", "0"), ("environment,sandbox", "production,1"),
    ])
    func aDevelopmentKeyStaysOne(column: String, value: String) throws {
        #expect(try read(column: column, value: value) == "7 development")
    }

    @Test(arguments: [
        ("1500000.0", "1500000"), ("1.50E+06", "bad"), ("1,5E+06", "bad"), ("1.234567E+06", "1234567"),
        ("1,500,000", "1500000"), ("1.500.000", "1500000"), ("1\u{a0}500", "1500"), ("7,00", "7"), ("7.5", "bad"),
        ("1.000", "bad"), ("1,000", "bad"), ("1,500.000", "bad"), ("-1", "bad"), ("4294967296", "bad"), ("1e99", "bad"),
        ("NULL", "bad"),
    ])
    func aCounterIsAWholeNumber(value: String, expected: String) throws {
        let told = try read("public_key;counter\n%KEY%;\(value)")
        #expect(told.map { $0.hasPrefix("bad 2: expected a counter") ? "bad" : $0 } == [expected])
    }

    @Test(arguments: [
        "key_id,public_key,counter\n\\x%IDHEX%,\\x%HEX%,7", "key_id,public_key,counter\n0x%IDHEX%,0x%HEX%,7",
        "'key_id','public_key','counter'\nX'%IDHEX%',X'%HEX%',7", "key_id,public_key,counter\n%IDTEXT%,\\x%PEMHEX%,7",
        "key_id,public_key,counter\n%ID%,\"%WRAPPED%\",7", "key_id\tpublic_key\tcounter\n\\\\x%IDHEX%\t%ESCAPED%\t7",
        "public_key_der,assertion_counter\n%DER%,7", "public_key_spki,counter\n%DER%,7", "pubkey,counter\n%XY%,7",
        "credential_public_key,sign_count\n%COSE%,7", "id,public_key,public_key_pem,counter\n1,%KEY%,\"%PEM%\",7",
        "public_key,counter,receipt\n%KEY%,7,\"" + String(repeating: "AAAA\n", count: 100) + "\"",
        " public_key | counter\n-----+-----\n %KEY% |  7\n(1 row)\n", "[Keys]\npublic_key,counter\n%KEY%,7",
        "+--+--+\n| public_key | counter |\n+--+--+\n| %KEY% | 7 |\n+--+--+",
        "public_key,counter\n%KEY%,7\npublic_key,counter\n",
        #"[{"key_id": "%ID%", "public_key": "%KEY%", "counter": 7}]"#,
        "[\r\n  {\r\n    \"public_key\": \"%KEY%\",\r\n    \"counter\": 7.0, \"note\": [\"]}\\\"\"]\r\n  }\r\n]\r\n",
        "{\n  \"public_key\": %JWK%,\n  \"counter\": 7,\n  \"revoked_at\": null\n}",
        #"{"publicKey":{"$binary":{"base64":"%KEY%","subType":"00"}},"counter":{"$numberLong":"7"}}"#,
        #"{"Item":{"publicKey":{"B":"%KEY%"},"counter":{"N":"7"},"revoked":{"NULL":true}}}"#,
        #"{"publicKey":{"type":"Buffer","data":%ARRAY%},"counter":7}"#,
    ])
    func whatOtherSystemsWriteIsImported(file: String) throws { #expect(try read(file) == ["7"]) }

    @Test func aBanInJSONIsKept() throws {
        #expect(try read(#"{"public_key":"%KEY%","counter":7,"revoked":true}"#) == ["7 revoked"])
        #expect(
            try read(#"{"public_key":"%KEY%","counter":7,"deletedAt":{"$date":"2026-01-02T03:04:05Z"}}"#)
                == ["7 2026-01-02T03:04:05Z"])
    }

    @Test func anArrayStreamsAndABadElementCostsOnlyItself() throws {
        let padded = #"{"public_key":"%KEY%","counter":7,"note":"\#(String(repeating: "x", count: 100_000))"}"#
        let huge = #"{"note":"\#(String(repeating: "x", count: ImportReader.maximumRow))"}"#
        #expect(
            try read("[\(padded),\(padded),\(huge),\(padded),\n[1],\(padded)]") == [
                "7", "7", "bad 1: the row is longer than 256 KiB", "7", "bad 2: the row is not a JSON object", "7",
            ])
        var reader = ImportReader()
        #expect(try reader.rows(adding: "[{},{},{".bytes).count == 2)
        #expect(try read("[]") == [])
    }

    @Test func aFileThatIsCutShortOrWrappedSaysSo() throws {
        let row = #"{"public_key":"%KEY%","counter":7}"#
        for end in ["", ",", ",{\"a"] { #expect(try read("[" + row + end).last?.hasSuffix("cut short?") == true) }
        #expect(try read("{\"rows\":[\(row)]}").first?.contains("take the array out") == true)
    }

    @Test func twoStrayQuotesDoNotSwallowTheBanBetweenThem() throws {
        let told = try read("public_key,counter,revoked,note\n%KEY%,1,f,\"a\n%KEY%,2,t,b\n%KEY%,3,f,\"c\"")
        #expect(told.first?.hasPrefix("bad 2: a quote is never closed") == true)
        #expect(told.dropFirst() == ["2 revoked", "3"])
    }

    @Test func aWrongKeyIDOrASecondKeyMakesABadRow() throws {
        let other = simulation.playSigningKey.p256!.point
        #expect(try read(column: "pubkey", value: other.hex) == "bad 2: the row holds two different public keys")
        #expect(try read("id,public_key,counter\n\(other.sha256.hex),%KEY%,7")[0].hasPrefix("bad 2: the key id is not"))
    }
}
