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

private func encode(_ bytes: Span<UInt8>, alphabet: Bytes) -> String {
    String(unsafeUninitializedCapacity: (bytes.count * 4 + 2) / 3) { room in
        var out = room.mutableSpan
        var held: UInt32 = 0
        var bits: UInt32 = 0
        var next: Int = 0
        for index in bytes.indices {
            held = held &<< 8 | UInt32(bytes[index])
            bits &+= 8
            while bits >= 6 {
                bits &-= 6
                out[next] = alphabet[Int(held &>> bits & 63)]
                next &+= 1
            }
        }
        guard bits > 0 else { return next }
        out[next] = alphabet[Int(held &<< (6 - bits) & 63)]
        return next + 1
    }
}

/// Writes three bytes for each four characters begun, and a zero after them. Gives all their values' bits, which come
/// to 64 or more only if a character is outside the alphabet.
private func decode(_ text: Span<UInt8>, values: Span<UInt8>, into bytes: inout MutableRawSpan) -> UInt32 {
    precondition(values.count == 256)
    var seen: UInt32 = 0
    var from: Int = 0
    var to: Int = 0
    @inline(__always) func value(_ character: UInt8) -> UInt32 { UInt32(values[Int(character)]) }
    @inline(__always) func put(_ first: UInt32, _ second: UInt32, _ third: UInt32, _ fourth: UInt32) {
        seen |= first | second | third | fourth
        let group = first &<< 26 | second &<< 20 | third &<< 14 | fourth &<< 8
        bytes.storeBytes(of: group.bigEndian, toByteOffset: to, as: UInt32.self)
    }
    for _ in 0..<text.count / 4 {
        let four = text.bytes.unsafeLoadUnaligned(fromByteOffset: from, as: (UInt8, UInt8, UInt8, UInt8).self)
        put(value(four.0), value(four.1), value(four.2), value(four.3))
        from &+= 4
        to &+= 3
    }
    if from < text.count {
        put(value(text[from]), value(text[from + 1]), from + 2 < text.count ? value(text[from + 2]) : 0, 0)
    }
    return seen
}

/// With `canonical`, unused final bits must be zero, so that each value has one spelling.
private func decode(_ text: Span<UInt8>, values: Bytes, canonical: Bool) -> Bytes? {
    guard text.count % 4 != 1 else { return nil }
    let count = text.count * 3 / 4
    var isSound = false
    let out = Bytes(unsafeUninitializedCapacity: (text.count + 3) / 4 * 3 + 1) { room, filled in
        let raw = UnsafeMutableRawBufferPointer(room)
        raw[count] = 0
        var bytes = raw.mutableBytes
        isSound = values.withSpan { decode(text, values: $0, into: &bytes) } < 64
        isSound = isSound && (!canonical || raw[count] == 0)
        filled = count
    }
    return isSound ? out : nil
}

extension Span where Element == UInt8 {
    /// URL alphabet, unpadded.
    package var base64URL: String { encode(self, alphabet: urlAlphabet) }

    /// Reads either alphabet, padded or not.
    var base64Decoded: Bytes? {
        unpaddedCount.flatMap { decode(extracting(first: $0), values: eitherValues, canonical: false) }
    }

    /// Whether it reads as these bytes. It takes no allocation.
    func isBase64(of bytes: Span<UInt8>) -> Bool {
        guard let length = unpaddedCount, length == (bytes.count * 4 + 2) / 3 else { return false }
        return withUnsafeTemporaryAllocation(byteCount: bytes.count + 4, alignment: 1) { room in
            var out = room.mutableBytes
            guard eitherValues.withSpan({ decode(extracting(first: length), values: $0, into: &out) }) < 64 else {
                return false
            }
            return bytes.equals(room.assumingMemoryBound(to: UInt8.self).span.extracting(first: bytes.count))
        }
    }

    private var unpaddedCount: Int? {
        var padding = 0
        while padding < Swift.min(2, count), self[count - 1 - padding].is("=") { padding += 1 }
        return padding == 0 || count.isMultiple(of: 4) ? count - padding : nil
    }
}

extension ByteSource {
    /// Standard alphabet, padded.
    package var base64: String {
        let text = slice.withSpan { encode($0, alphabet: standardAlphabet) }
        return text + String(repeating: "=", count: -text.utf8.count & 3)
    }

    /// URL alphabet, unpadded.
    package var base64URL: String { slice.withSpan { $0.base64URL } }

    /// Reads either alphabet, padded or not.
    package var base64Decoded: Bytes? { slice.withSpan { $0.base64Decoded } }

    /// Reads base64 that a tool or a person may have wrapped into lines.
    package var wrappedBase64Decoded: Bytes? { slice.filter { !$0.isBlank && $0 != 10 && $0 != 13 }.base64Decoded }

    /// Reads the one spelling that JOSE allows.
    package var strictBase64URLDecoded: Bytes? { slice.withSpan { decode($0, values: urlValues, canonical: true) } }
}
