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
    var out = Bytes(zeros: (bytes.count * 4 + 2) / 3)
    var held: UInt32 = 0
    var bits: UInt32 = 0
    var next: Int = 0
    for byte in bytes {
        held = held &<< 8 | UInt32(byte)
        bits = bits + 8
        while bits >= 6 {
            bits -= 6
            out[next] = alphabet[Int(held &>> bits & 63)]
            next += 1
        }
    }
    if bits > 0 { out[next] = alphabet[Int(held &<< (6 - bits) & 63)] }
    return out
}

/// Writes three bytes for each four characters begun. Gives all their values' bits, which come to 64 or more only if
/// a character is outside the alphabet.
private func decode(_ text: Span<UInt8>, values: Span<UInt8>, into bytes: inout MutableSpan<UInt8>) -> UInt32 {
    precondition(values.count == 256)
    var seen: UInt32 = 0
    var from: Int = 0
    var to: Int = 0
    @inline(__always) func value(_ offset: Int) -> UInt32 { UInt32(values[Int(text[from &+ offset])]) }
    @inline(__always) func put(_ first: UInt32, _ second: UInt32, _ third: UInt32, _ fourth: UInt32) {
        let group = first &<< 18 | second &<< 12 | third &<< 6 | fourth
        seen |= first | second | third | fourth
        bytes[to &+ 2] = UInt8(truncatingIfNeeded: group)
        bytes[to &+ 1] = UInt8(truncatingIfNeeded: group &>> 8)
        bytes[to] = UInt8(truncatingIfNeeded: group &>> 16)
    }
    for _ in 0..<text.count / 4 {
        put(value(0), value(1), value(2), value(3))
        from = from &+ 4
        to = to &+ 3
    }
    if from < text.count { put(value(0), value(1), from + 2 < text.count ? value(2) : 0, 0) }
    return seen
}

/// With `canonical`, unused final bits must be zero, so that each value has one spelling.
private func decode(_ text: ByteSlice, values: Bytes, canonical: Bool) -> Bytes? {
    guard text.count % 4 != 1 else { return nil }
    var out = Bytes(zeros: (text.count + 3) / 4 * 3)
    let seen = out.withUnsafeMutableBufferPointer { room in
        var bytes = room.mutableSpan
        return text.withSpan { characters in values.withSpan { decode(characters, values: $0, into: &bytes) } }
    }
    let count = text.count * 3 / 4
    guard seen < 64, !canonical || count == out.count || out[count] == 0 else { return nil }
    out.removeLast(out.count - count)
    return out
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
