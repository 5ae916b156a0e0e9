extension JSON {
    package var encoded: Bytes {
        var out = Bytes()
        out.add(json: self)
        return out
    }

    package var serialized: String { encoded.text }
}

extension Array where Element == UInt8 {
    package mutating func add(json: JSON) {
        switch json {
        case .null: add("null")
        case .bool(let value): add(value ? "true" : "false")
        case .int(let value): add(decimal: value)
        case .double(let value): add(text: value.isFinite ? String(value) : "null")
        case .string(let value): add(quoted: value)
        case .array(let items):
            add("[")
            for (index, item) in items.enumerated() {
                if index > 0 { add(",") }
                add(json: item)
            }
            add("]")
        case .object(let members):
            add("{")
            for (index, member) in members.enumerated() {
                if index > 0 { add(",") }
                add(quoted: member.name)
                add(":")
                add(json: member.value)
            }
            add("}")
        }
    }

    /// Appends a JSON string. Control characters are escaped, so the result never spans lines.
    package mutating func add(quoted text: String) {
        append(UInt8(ascii: "\""))
        var text = text
        text.withUTF8 { bytes in
            guard bytes.contains(where: { $0 < 0x20 || $0 == 0x7f || $0.is("\"") || $0.is("\\") }) else {
                return append(contentsOf: bytes)
            }
            for byte in bytes {
                if byte < 0x20 || byte == 0x7f {
                    add("\\u00")
                    self += [(byte >> 4).hexDigit, (byte & 15).hexDigit]
                } else {
                    if byte.is("\"") || byte.is("\\") { add("\\") }
                    append(byte)
                }
            }
        }
        append(UInt8(ascii: "\""))
    }
}
