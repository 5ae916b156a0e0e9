import Primitives

/// The bytes of a body that is held. Large pieces stay as they came, unless someone needs the whole in one.
struct HeldBytes {
    private static let largePiece: Int = 32 << 10

    private(set) var count: Int = 0
    private var earlier: [ByteSlice] = []
    /// Copies of the small pieces since the last large one.
    private var tail: Bytes = []
    private let declared: Int?

    init(declared: Int?) { self.declared = declared }

    var pieces: [ByteSlice] { tail.isEmpty ? earlier : earlier + [tail[...]] }

    mutating func add(_ bytes: ByteSlice) {
        count += bytes.count
        // A small piece, or a chunk, could keep a far larger buffer than is counted.
        guard bytes.count < Self.largePiece || declared == nil else {
            if !tail.isEmpty { earlier.append(exchange(&tail, with: [])[...]) }
            return earlier.append(bytes)
        }
        // An array would double, and only the bytes are counted.
        if case let needed = tail.count + bytes.count, needed > tail.capacity {
            let toCome = declared.map { max(0, $0 - count) } ?? .max
            tail.reserveCapacity(tail.isEmpty ? needed : needed + min(needed / 2, toCome))
        }
        tail += bytes
    }

    mutating func whole() -> Bytes {
        guard !earlier.isEmpty else { return tail }
        var joined = Bytes()
        joined.reserveCapacity(count)
        for piece in pieces { joined += piece }
        (earlier, tail) = ([], joined)
        return joined
    }

    /// The first piece, which is then no longer held.
    mutating func take() -> ByteSlice? {
        let piece = earlier.isEmpty ? (tail.isEmpty ? nil : exchange(&tail, with: [])[...]) : earlier.removeFirst()
        count -= piece?.count ?? 0
        return piece
    }
}
