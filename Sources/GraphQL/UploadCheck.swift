import HTTP
import Primitives

/// Watches the rest of a large upload as it streams. Wherever a part could begin, it must be a file's.
package struct UploadCheck {
    private let delimiter: Bytes
    /// How much more of the body belongs to the parts that have been read whole.
    private var known: Int
    /// What has come and is not yet settled.
    private var pending: Bytes = []
    private var parts: Int = 0

    package static func applies(to head: RequestHead) -> Bool { boundary(of: head) != nil }

    private static func boundary(of head: RequestHead) -> String? {
        try? HeaderValue(head.headers["content-type"] ?? .nothing, allowing: ["charset", "boundary"]).parameters[
            "boundary"]
    }

    /// The parts that `start` has whole, as a body of their own, and the check for what follows them.
    static func splitting(_ start: Bytes, head: RequestHead) -> (parts: Bytes, check: UploadCheck)? {
        guard let delimiter = boundary(of: head).map({ "--\($0)".bytes }),
            let last = start.occurrences(of: delimiter, atMost: Limits.items).last
        else { return nil }
        let check = UploadCheck(delimiter: delimiter, known: last)
        var trial = check
        return trial.admits(start[...]) ? (start[..<last] + delimiter + "--".bytes, check) : nil
    }

    /// Takes the body piece by piece, from its first byte.
    package mutating func admits(_ bytes: ByteSlice) -> Bool {
        var rest = (pending + bytes.dropFirst(known))[...]
        known = max(0, known - bytes.count)
        while let start = rest.position(of: delimiter) {
            let following = rest[(start + delimiter.count)...]
            // The last delimiter stays pending, so that nothing can follow it.
            guard following.starts(with: [13, 10]),
                let end = following.prefix(Part.maximumHead).position(of: [13, 10, 13, 10])
            else {
                pending = Bytes(rest[start...])
                return following.first == 13
                    ? following.count < Part.maximumHead : "--\r\n".utf8.starts(with: following)
            }
            parts += 1
            guard parts <= Limits.items, Part.isFile(head: following[..<(end + 4)].dropFirst(2)) else { return false }
            rest = rest[(start + 1)...]
        }
        pending = Bytes(rest.suffix(delimiter.count - 1))
        return true
    }

    /// Whether the body may end here.
    package var isComplete: Bool { pending.starts(with: delimiter + "--".bytes) }
}
