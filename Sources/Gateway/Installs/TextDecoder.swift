import Primitives

/// Drops a byte order mark, and turns UTF-16 into UTF-8.
struct TextDecoder {
    private var isBigEndian: Bool??
    private var carried: Bytes = []

    mutating func decode(_ bytes: Bytes) -> Bytes {
        var input = (carried + bytes)[...]
        if isBigEndian == nil {
            guard input.count >= 3 || bytes.isEmpty else {
                carried = Bytes(input)
                return []
            }
            isBigEndian = .some(
                input.starts(with: [0xfe, 0xff]) ? true : input.starts(with: [0xff, 0xfe]) ? false : nil)
            input = input.dropFirst(isBigEndian != .some(nil) ? 2 : input.starts(with: [0xef, 0xbb, 0xbf]) ? 3 : 0)
        }
        carried = []
        guard let isBig = isBigEndian ?? nil else { return Bytes(input) }
        var units = stride(from: input.startIndex, to: input.endIndex - 1, by: 2).map {
            UInt16(input[isBig ? $0 : $0 + 1]) << 8 | UInt16(input[isBig ? $0 + 1 : $0])
        }
        // Half a unit, or half a surrogate pair, waits for the next read.
        if !bytes.isEmpty, units.last.map(UTF16.isLeadSurrogate) == true { units.removeLast() }
        carried = Bytes(input.dropFirst(units.count * 2))
        return String(decoding: units, as: UTF16.self).bytes
    }
}
