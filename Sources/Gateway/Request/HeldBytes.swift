import Primitives

/// The bytes of a body that is held. Large pieces stay as they came, unless someone needs the whole in one.
struct HeldBytes {
    private static let largePiece: Int = 32 << 10

    private(set) var count: Int = 0
    private var joined: Bytes = []
    private var later: [ByteSlice] = []
    private let declared: Int?

    init(declared: Int?) { self.declared = declared }

    var pieces: [ByteSlice] { joined.isEmpty ? later : [joined[...]] + later }

    mutating func add(_ bytes: ByteSlice) {
        later.append(bytes)
        count += bytes.count
        // A small piece, or a chunk, could keep a far larger buffer than is counted.
        if bytes.count < Self.largePiece || declared == nil { join() }
    }

    mutating func whole() -> Bytes {
        join()
        return joined
    }

    /// The first piece, which is then no longer held.
    mutating func take() -> ByteSlice? {
        let piece = joined.isEmpty ? (later.isEmpty ? nil : later.removeFirst()) : exchange(&joined, with: [])[...]
        count -= piece?.count ?? 0
        return piece
    }

    /// An array would double, and only the bytes are counted.
    private mutating func join() {
        if count > joined.capacity {
            joined.reserveCapacity(joined.isEmpty ? count : max(count, min(count * 3 / 2, declared ?? .max)))
        }
        for piece in later { joined += piece }
        later.removeAll(keepingCapacity: true)
    }
}
