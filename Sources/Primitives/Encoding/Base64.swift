private let standardAlphabet: Bytes = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/".bytes
private let urlAlphabet: Bytes = standardAlphabet.dropLast(2) + "-_".utf8
private let urlValues: Bytes = values(of: [urlAlphabet])
private let eitherValues: Bytes = values(of: [urlAlphabet, standardAlphabet])

private func values(of alphabets: [Bytes]) -> Bytes {
    var table = Bytes(repeating: 0xff, count: 256)
    for alphabet in alphabets {
        for (value, character) in alphabet.enumerated() { table[Int(character)] = UInt8(value) }
    }
    return table
}

private func encode(_ bytes: ByteSlice, alphabet: Bytes) -> Bytes {
    var out = Bytes(repeating: 0, count: (bytes.count * 4 + 2) / 3)
    var (held, bits, next): (UInt32, UInt32, Int) = (0, 0, 0)
    for byte in bytes {
        (held, bits) = (held &<< 8 | UInt32(byte), bits + 8)
        while bits >= 6 {
            bits -= 6
            out[next] = alphabet[Int(held &>> bits & 63)]
            next += 1
        }
    }
    if bits > 0 { out[next] = alphabet[Int(held &<< (6 - bits) & 63)] }
    return out
}

/// With `canonical`, unused final bits must be zero, so that each value has one spelling.
private func decode(_ text: ByteSlice, values: Bytes, canonical: Bool) -> Bytes? {
    guard text.count % 4 != 1 else { return nil }
    var out = Bytes(repeating: 0, count: text.count * 3 / 4)
    // Only a character outside the alphabet has a value with its top bit set.
    var (seen, group): (UInt8, UInt32) = (0, 0)
    text.withUnsafeBufferPointer { buffer in
        let characters = buffer.span
        func value(_ index: Int) -> UInt32 {
            let value = index < characters.count ? values[Int(characters[index])] : 0
            seen |= value
            return UInt32(value)
        }
        out.withUnsafeMutableBufferPointer { room in
            var bytes = room.mutableSpan
            for block in 0..<(characters.count + 3) / 4 {
                let (from, to) = (block * 4, block * 3)
                group = value(from) &<< 18 | value(from + 1) &<< 12 | value(from + 2) &<< 6 | value(from + 3)
                bytes[to] = UInt8(truncatingIfNeeded: group &>> 16)
                if to + 1 < bytes.count { bytes[to + 1] = UInt8(truncatingIfNeeded: group &>> 8) }
                if to + 2 < bytes.count { bytes[to + 2] = UInt8(truncatingIfNeeded: group) }
            }
        }
    }
    let unused = group & [0, 0xffff, 0xff][out.count % 3]
    return seen >= 64 || canonical && unused != 0 ? nil : out
}

extension ByteSource {
    /// Standard alphabet, padded.
    package var base64: String {
        let text = encode(slice, alphabet: standardAlphabet)
        return (text + repeatElement(UInt8(ascii: "="), count: -text.count & 3)).text
    }

    /// URL alphabet, unpadded.
    package var base64URL: String { encode(slice, alphabet: urlAlphabet).text }

    /// Reads either alphabet, padded or not.
    package var base64Decoded: Bytes? {
        let text = slice
        let padding = text.suffix(2).reversed().prefix { $0.is("=") }.count
        guard padding == 0 || text.count.isMultiple(of: 4) else { return nil }
        return decode(text.dropLast(padding), values: eitherValues, canonical: false)
    }

    /// Reads base64 that a tool or a person may have wrapped into lines.
    package var wrappedBase64Decoded: Bytes? { slice.filter { !$0.isBlank && $0 != 10 && $0 != 13 }.base64Decoded }

    /// Reads the one spelling that JOSE allows.
    package var strictBase64URLDecoded: Bytes? { decode(slice, values: urlValues, canonical: true) }
}
