import TestSupport
import Testing

struct FileTests {
    @Test func aByteOrderMarkNamesTheEncoding() throws {
        let scratch = try Scratch()
        let text = "clé 𝄞\r\n"
        let marked = "\u{feff}" + text
        let wide: [[Bytes]] = [
            marked.utf16.map { Bytes(bigEndian: UInt64($0), count: 2) },
            marked.unicodeScalars.map { Bytes(bigEndian: UInt64($0.value), count: 4) },
        ]
        var files: [Bytes] = [text.bytes, marked.bytes]
        files += wide.map { Bytes($0.joined()) }
        files += wide.map { units in units.flatMap { Bytes($0.reversed()) } }
        for saved in files {
            #expect(try File.readText(scratch.write("f", saved)) == text)
            var decoder = TextDecoder()
            let bytewise = try saved.flatMap { try decoder.decode([$0], isLast: false) }
            #expect(try bytewise + decoder.decode([], isLast: true) == text.bytes)
        }
        #expect(try File.readText(scratch.write("f", "")) == "")
        #expect(try File.readDecoded(scratch.write("f", [0xa3, 0, 0xff] as Bytes)) == [0xa3, 0, 0xff])
    }

    @Test(arguments: ["fffe610062", "fffe00dc6100", "feffd834"]) func brokenUTF16IsRefused(hex: String) throws {
        let scratch = try Scratch()
        let error = #expect(throws: OperatorError.self) { try File.readText(scratch.write("f", Bytes(hex: hex)!)) }
        #expect(error?.description.hasSuffix("save it as UTF-8") == true)
    }

    @Test func aKeyGivenAsAPathIsNotRepeated() throws {
        let scratch = try Scratch()
        let pem = simulation.sessionKey.pem
        let json = JSON.of(["type": "service_account", "private_key": pem]).serialized
        var random = Seeded(5)
        var secrets = [
            pem, pem.replacing("\n", with: " "), json, json.base64, pem.base64, "redis://:hunter2@h", "a\nb",
        ]
        for _ in 0..<300 {
            let key = (0..<32).map { _ in UInt8.random(in: 0...255, using: &random) }
            secrets += [key.base64, key.base64URL, key.hex]
        }
        for secret in secrets {
            let error = #expect(throws: OperatorError.self) { try File.readText(scratch.path + "/" + secret) }
            #expect(error?.description.hasPrefix("cannot read the file: this looks like a key, not a path (") == true)
        }
        let error = #expect(throws: OperatorError.self) { try File.makeDirectory(scratch.path + "/no/" + pem) }
        #expect(error?.description.hasPrefix("cannot create the file: this looks like a key") == true)
    }

    @Test(arguments: [
        "key.pem", "/var/lib/attestgate/secrets/production/eu-west-1/session-key-2026",
        "/Users/Ann/Downloads/AuthKey_ABC123DEFG.p8", "/run/secrets/ATTESTGATE_SESSION_KEY",
        "/Library/AttestGate/Production/SessionKey", "/volumes/\("a".sha256.hex)/_data/key",
    ])
    func aPlainMissingPathIsNamed(path: String) {
        #expect(throws: OperatorError("cannot read \(path): No such file or directory")) { try File.read(path) }
    }
}
