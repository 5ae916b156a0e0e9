import TestSupport
import Testing

struct EncodingTests {
    @Test func base64TakesEitherAlphabetButJOSETakesOneSpelling() {
        #expect(["+/8=", "+/8", "-_8", "-_8="].allSatisfy { $0.base64Decoded == [0xfb, 0xff] })
        #expect(["A", "AA=", "A A=", "====", "AA==AA"].allSatisfy { $0.base64Decoded == nil })
        #expect(
            "-_8".strictBase64URLDecoded == [0xfb, 0xff]
                && ["-_9", "+/8", "-_8="].allSatisfy { $0.strictBase64URLDecoded == nil })
        #expect(["f", "fo", "foo"].map(\.base64) == ["Zg==", "Zm8=", "Zm9v"])
    }

    @Test func onlyLettersMatchInAnotherCase() {
        let literals: [StaticString] = [
            "te", "x-1@[`{", "upgrades", "a1@[`{-z_", "keep-alive", "x-attest-install", "proxy-authorization",
        ]
        for literal in literals {
            let text = "\(literal)"
            for place in text.bytes.indices {
                let matching = (0...UInt8.max).filter { byte in
                    var changed = text.bytes
                    changed[place] = byte
                    return changed.slice.equalsIgnoringCase(literal)
                }
                #expect(Set(matching) == [text.bytes[place], text.uppercased().bytes[place]])
            }
        }
    }

    @Test(arguments: [
        "", "{", "[1,]", "{\"a\":1,\"a\":2}", "01", "1e", "\"\\ud800\"", "\"\n\"", "nul", "{} x", "1e999", "'a'",
    ])
    func badJSONIsRefused(text: String) { #expect(throws: Malformed.self) { try JSON(parsing: text) } }

    @Test func jsonReadsBackWhatItWrites() throws {
        let value = JSON.of(["a\n\"": ["é😀\u{0}\\".json, (-7).json, Int.max.json, 1.5.json, true.json, JSON.null]])
        #expect(try JSON(parsing: value.encoded) == value && !value.encoded.contains(10))
        #expect(try JSON(parsing: " \"\\ud83d\\ude00\\/\" ") == .string("😀/"))
    }

    @Test func aStringIsUTF8WhetherOrNotItIsKept() {
        var random = Seeded(3)
        let pieces: [Bytes] = [
            [0x61], [0xc3], [0xa9], [0xc0, 0x80], [0xe2, 0x82], [0xed, 0xa0, 0x80], [0xf0, 0x9f, 0x98, 0x80],
            [0xf4, 0x90, 0x80, 0x80], [0xff], "é".bytes, "€".bytes, "\\n".bytes, "sixteen letters..".bytes,
        ]
        for _ in 0..<2000 {
            let text = (0..<Int.random(in: 1...4, using: &random)).flatMap { _ in pieces.randomElement(using: &random)!
            }
            let expected = String(validating: text, as: UTF8.self)?.replacing("\\n", with: "\n")
            let string = [0x22] + text + [0x22]
            #expect((try? JSON(parsing: string))?.string == expected, "\(text.hex)")
            for inner in [string, "{".bytes + string + ":1}".bytes] {
                let outline = try? JSON(
                    parsingTyped: #"{"v":["#.bytes + inner + "]}".bytes, maximumDepth: 4, outlining: "v")
                #expect((outline == nil) == (expected == nil), "\(inner.hex)")
            }
        }
    }

    @Test func aJSONFileInAnotherEncodingIsToldSo() {
        let mistake = #expect(throws: FileMistake.self) { try JSONFile(#"{"a": "caf"#.bytes + [0xe9] + #""}"#.bytes) }
        #expect(mistake.map { "\($0)" }?.contains("save it as UTF-8") == true)
    }

    @Test func depthAndCountLimitsHoldExactly() throws {
        func nested(_ depth: Int) -> String {
            String(repeating: "[", count: depth) + "0" + String(repeating: "]", count: depth)
        }
        _ = try JSON(parsing: nested(JSON.maximumDepth))
        #expect(throws: Malformed.self) { try JSON(parsing: nested(JSON.maximumDepth + 1)) }
        _ = try CBOR(decoding: Bytes(repeating: 0x81, count: CBOR.maximumDepth) + [0])
        #expect(throws: Malformed.self) {
            try CBOR(decoding: Bytes(repeating: 0x81, count: CBOR.maximumDepth + 1) + [0])
        }
        #expect(throws: Malformed.self) {
            try CBOR(decoding: CBOR.array(Array(repeating: .other, count: CBOR.maximumItems)).encoded)
        }
        func indefinite(_ depth: Int) -> Bytes {
            (0..<depth).reduce([5, 0]) { inner, _ in DER.indefinite(0x30, inner) }
        }
        _ = try BER(decoding: indefinite(BER.maximumDepth))
        #expect(throws: Malformed.self) { try BER(decoding: indefinite(BER.maximumDepth + 1)) }
        #expect(throws: Malformed.self) {
            try BER(decoding: DER.sequence(Array(repeating: [5, 0], count: BER.maximumChildren + 1))).children()
        }
    }

    @Test(arguments: ["5bffffffffffffffff", "9bffffffffffffffff", "9f00ff", "a201010102", "0000", "19"])
    func badCBORIsRefused(hex: String) { #expect(throws: Malformed.self) { try CBOR(decoding: Bytes(hex: hex)!) } }

    @Test(arguments: ["3084ffffffff", "0480", "3080", "bfffffffff7f00", "300000", "3089"])
    func badBERIsRefused(hex: String) { #expect(throws: Malformed.self) { try BER(decoding: Bytes(hex: hex)!) } }

    @Test func timesReadAsRFC3339() {
        #expect(Timestamp(rfc3339: "2026-04-21T20:13:12.56+02:00")?.description == "2026-04-21T18:13:12.560Z")
        #expect(Timestamp(rfc3339: "1970-01-01T00:00:01.123456789Z")?.milliseconds == 1123)
        #expect(
            [
                "2026-02-30T00:00:00Z", "2026-01-01T24:00:00Z", "2026-01-01 00:00:00Z", "2026-01-01T00:00:00",
                "2026-01-01T00:00:00.Z",
            ].allSatisfy { Timestamp(rfc3339: $0) == nil })
    }

    @Test func anHTTPDateIsThatOfRFC9110sExample() {
        #expect(Timestamp(seconds: 784_111_777).httpDate == "Sun, 06 Nov 1994 08:49:37 GMT")
    }

    @Test func pemIsReadHoweverItsLinesEnd() throws {
        let der = Bytes(0..<50)
        let pem = PEM.block("KEY", der)
        #expect(pem == "-----BEGIN KEY-----\n\(der.prefix(48).base64)\nMDE=\n-----END KEY-----\n")
        for end in ["\n", "\r\n", "\r", "\n    ", " ", ""] {
            #expect(try PEM.blocks("KEY", in: (pem + pem).replacing("\n", with: end)) == [der, der])
        }
    }

    @Test func aSignatureKeepsItsLeadingZeros() throws {
        let raw = try ECDSASignature.raw(fromDER: Bytes(hex: "300702010102020080")!)
        #expect(raw == Bytes(repeating: 0, count: 31) + [1] + Bytes(repeating: 0, count: 31) + [0x80])
        #expect(throws: Malformed.self) { try ECDSASignature.raw(fromDER: [0x30, 0]) }
    }

    @Test func addressesAndRanges() throws {
        let range = try #require(IPRange("10.128.0.0/9"))
        #expect(
            range.contains(IPAddress("::ffff:10.200.0.1")!) && !range.contains(IPAddress("10.127.0.1")!)
                && !range.contains(IPAddress("::1")!))
        #expect(
            IPAddress("2001:db8::1")?.subscriber == IPAddress("2001:db8::ffff:2")?.subscriber
                && IPRange("10.0.0.0/33") == nil)
        #expect(HTTPURL("HTTPS://[::1]:443/a")?.description == "https://[::1]/a" && HTTPURL("http://a@b/") == nil)
    }

    @Test func aCacheForgetsWhatIsNotUsed() {
        var cache = BoundedCache<Int, Int>(capacity: 10)
        for number in 0..<100 {
            cache.insert(number, for: number)
            #expect(cache.value(for: 0) == 0)
        }
        #expect(cache.value(for: 50) == nil)
    }

    @Test func theThumbprintIsThatOfRFC9449sExample() {
        let jwk = JSON.of([
            "kty": "EC", "crv": "P-256", "alg": "ES256", "x": "l8tFrhx-34tV3hRICRDY9zCkDlpBhF42UQUfWVAWBFs",
            "y": "9VE4jf_Ok_o64zbTTlcuNJajHmt6v9TDVrU0CdvGRDA",
        ])
        #expect(P256PublicKey(jwk: jwk)?.thumbprint == "0ZcOCORZNYy-DWpqq30jZyJGHTN0d2HglBV3uiguA4I")
    }
}
