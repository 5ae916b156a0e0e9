import CPOSIX

/// Turns a file into UTF-8, piece by piece. A byte order mark names the encoding; without one, the bytes stay as they are.
package struct TextDecoder {
    /// UTF-32's little-endian mark starts with UTF-16's, so it comes first.
    private static let marks: [(bytes: Bytes, encoding: String?)] = [
        ([0xff, 0xfe, 0, 0], "UTF-32LE"), ([0, 0, 0xfe, 0xff], "UTF-32BE"), ([0xff, 0xfe], "UTF-16LE"),
        ([0xfe, 0xff], "UTF-16BE"), ([0xef, 0xbb, 0xbf], nil),
    ]

    private var isAtStart: Bool = true
    private var encoding: String?
    /// The start of a mark or of a character, which waits for the next piece.
    private var carried: Bytes = []

    package init() {}

    package mutating func decode(_ bytes: Bytes, isLast: Bool) throws(Malformed) -> Bytes {
        carried += bytes
        if isAtStart {
            guard carried.count >= 4 || isLast else { return [] }
            let mark = Self.marks.first { carried.starts(with: $0.bytes) }
            carried.removeFirst(mark?.bytes.count ?? 0)
            encoding = mark?.encoding
            isAtStart = false
        }
        guard let encoding else {
            defer { carried = [] }
            return carried
        }
        guard let text = try convert(&carried, from: encoding), !isLast || carried.isEmpty else {
            throw Malformed("the text starts as \(encoding) and does not go on so; save it as UTF-8")
        }
        return text
    }
}

/// Takes every whole character out of `input`. Nil if it holds bytes that are none.
private func convert(_ input: inout Bytes, from encoding: String) throws(Malformed) -> Bytes? {
    guard !input.isEmpty else { return [] }
    guard let converter = iconv_open("UTF-8", encoding), Int(bitPattern: converter) != -1 else {
        throw Malformed("this system cannot read \(encoding); save the text as UTF-8")
    }
    defer { iconv_close(converter) }
    var output = Bytes(zeros: input.count * 2)
    var unread = input.count
    var room = output.count
    let isSound = input.withUnsafeMutableBytes { source in
        output.withUnsafeMutableBytes { target in
            var from = source.baseAddress?.assumingMemoryBound(to: CChar.self)
            var to = target.baseAddress?.assumingMemoryBound(to: CChar.self)
            // EINVAL marks a character that the piece's end has split.
            return iconv(converter, &from, &unread, &to, &room) >= 0 || shim_errno() == EINVAL
        }
    }
    input.removeFirst(input.count - unread)
    output.removeLast(room)
    return isSound ? output : nil
}
