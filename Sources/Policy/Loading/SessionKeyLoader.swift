import Primitives

extension Value {
    var sessionKeys: [SessionKey] {
        items().compactMap { item in
            guard let text = item.text else { return nil }
            guard text.lowercased().hasPrefix("pkcs11:") else { return item.file.map(SessionKey.file) }
            return item.parse("", isSecret: true) {
                .device(try PKCS11URI($0, resolving: item.resolved), item.node.position)
            }
        }
    }

    var upstreamKeys: [FileReference] {
        sessionKeys.compactMap { key in
            if case .file(let file) = key { return file }
            report("no forwarded request waits for a device, so `\(name)` takes files", fix: "run `attestgate keygen`")
            return nil
        }
    }
}

extension PKCS11URI {
    private static let selectors: [String] = [
        "token", "manufacturer", "serial", "model", "library-manufacturer", "library-version", "library-description",
        "object", "type", "id", "slot-description", "slot-manufacturer", "slot-id",
    ]
    private static let settings: [String] = ["pin-value", "pin-source", "module-path"]

    /// Tools disagree on which attributes stand before the `?`, so any may stand on either side.
    fileprivate init(_ text: String, resolving resolved: (String) -> String) throws {
        var attributes: [String: String] = [:]
        for part in text.dropFirst("pkcs11:".count).split(whereSeparator: { ";?&".contains($0) }) {
            guard let (written, value) = part.cut(at: "="), case let name = written.trimmed.lowercased(),
                (Self.selectors + Self.settings).contains(name), attributes.updateValue(value, forKey: name) == nil
            else {
                throw Problem(
                    "this PKCS #11 URI has an unknown or repeated attribute",
                    fix: "write pkcs11:token=LABEL;object=LABEL?pin-source=FILE, with %XX for any ; ? or & in a value")
            }
        }
        guard attributes["object"] != nil || attributes["id"] != nil else {
            throw Problem("this PKCS #11 URI names no key", fix: "add ;object=LABEL")
        }
        let decoded = attributes.mapValues(\.percentDecoded.text)
        guard decoded["pin-value"] == nil || decoded["pin-source"] == nil else {
            throw Problem("this PKCS #11 URI has both pin-value and pin-source", fix: "keep one")
        }
        attributes["type"] = "private"
        let selected = Self.selectors.compactMap { name in
            attributes[name].map { name + "=" + $0.percentDecoded.percentEncoded }
        }
        let pinFile = decoded["pin-source"].map { String($0.trimmingPrefix("file:").trimmingPrefix("//")) }
        self.init(
            key: "pkcs11:" + selected.joined(separator: ";"),
            pin: decoded["pin-value"].map(PIN.value) ?? pinFile.map { .file(path: resolved($0)) },
            modulePath: decoded["module-path"].map(resolved))
    }
}
