import TestSupport
import Testing

struct SessionKeyTests {
    private func policy(key: String) -> String {
        smallestPolicy + "routes: [{path: /a}]\nsession: {keys: [\"\(key)\"], upstream_keys: [upstream.pem]}"
    }

    private func uri(_ text: String) throws -> PKCS11URI {
        guard case .device(let uri, _) = try load(policy(key: text)).session.keys[0] else { throw Malformed("a file") }
        return uri
    }

    @Test(arguments: [
        "pkcs11:token=my%20hsm;object=session?pin-value=12%2634",
        "PKCS11:object=session;token=my hsm;type=public;pin-value=12%2634",
        "pkcs11:token=my%20hsm;object=session;?pin-value=12%2634&",
    ])
    func spellingsOfAURIMeanTheSame(text: String) throws {
        let found = try uri(text)
        #expect(found.key == "pkcs11:token=my%20hsm;object=session;type=private" && found.pin == .value("12&34"))
    }

    @Test(arguments: [("pin", "dir/pin"), ("file:/run/pin", "/run/pin"), ("file:///run/pin", "/run/pin")])
    func filesAreFoundFromThePolicy(source: String, path: String) throws {
        let found = try uri("pkcs11:id=%01%ff?pin-source=\(source)&module-path=/lib/hsm.so")
        #expect(found.key == "pkcs11:type=private;id=%01%FF" && found.modulePath == "/lib/hsm.so")
        #expect(found.pin == .file(path: path))
    }

    @Test(arguments: [
        "pkcs11:object=a?pin-value=x&hunter2", "pkcs11:object=a?pin=hunter2", "pkcs11:token=a?pin-value=hunter2",
        "pkcs11:object=a?pin-value=hunter2&pin-source=b", "pkcs:object=a?pin-value=hunter2",
    ])
    func noMistakeRepeatsThePIN(text: String) {
        let error = #expect(throws: PolicyError.self) { try Configuration(load(policy(key: text)), makingKey: false) }
        #expect(error?.description.hasPrefix("dir/p.yaml:8:") == true && !"\(error as Any)".contains("hunter2"))
    }

    @Test func aCheckNeedsNoDevice() throws {
        let checked = try Configuration(
            load(policy(key: "pkcs11:object=a?pin-source=/absent")), makingKey: false,
            files: FileLoader { _ in try PrivateKey(generating: .p256).pem.bytes })
        #expect(checked.tokenKeys.signers.count == 1)
    }

}
