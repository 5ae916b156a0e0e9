import HTTP
import Primitives

/// A header that the policy names.
struct HeaderName {
    let text: String
    private let lowercased: Bytes

    init(_ text: String) {
        self.text = text
        lowercased = text.lowercased().bytes
    }

    /// With `loosely`, as CGI-style servers read names: `_` and `.` are the same as `-`.
    func matches(_ name: Span<UInt8>, loosely: Bool = false) -> Bool {
        guard name.count == lowercased.count else { return false }
        for index in name.indices where name[index].lowercased != lowercased[index] {
            guard loosely, Self.isSeparator(name[index]), Self.isSeparator(lowercased[index]) else { return false }
        }
        return true
    }

    private static func isSeparator(_ byte: UInt8) -> Bool { !byte.isLetter && !byte.isDigit }

    /// Its values in any spelling, since the API might read another one than was checked.
    func values(in request: borrowing RequestHead) -> [ByteSlice] {
        request.headers.values(named: { matches($0, loosely: true) })
    }
}
