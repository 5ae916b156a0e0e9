import Primitives

/// A tree of the routes' leading segments, so that a path is compared only with the routes that could match it.
/// It may offer a route that does not match, and never leaves out one that does.
struct RouteIndex: Sendable {
    /// Bounds the tree's size. A longer pattern is filed as if `**` followed.
    private static let maximumDepth: Int = 16
    private static let anySegment: UInt64 = key(for: "*".slice)

    private var children: [UInt64: RouteIndex] = [:]
    /// The positions, in order, of the routes whose patterns end here, and of those that go on with `**`.
    private var ending: [Int] = []
    private var open: [Int] = []

    /// Each pattern is filed under every one of its readings, so one tree serves them all.
    init(_ routes: [Route] = []) {
        for (position, route) in routes.enumerated() {
            for parts in route.path.readings { add(position, parts, depth: 0) }
        }
    }

    private mutating func add(_ position: Int, _ parts: [PathPattern.Part], depth: Int) {
        if depth == parts.count {
            if ending.last != position { ending.append(position) }
        } else if depth == Self.maximumDepth || parts[depth] == .any {
            if open.last != position { open.append(position) }
        } else {
            let key = if case .literal(let segment) = parts[depth] { Self.key(for: segment) } else { Self.anySegment }
            children[key, default: RouteIndex()].add(position, parts, depth: depth + 1)
        }
    }

    /// The lowest position among the routes that could match and that `accepts` takes.
    func first(for segments: [ByteSlice], where accepts: (Int) -> Bool) -> Int? {
        var best = Int.max
        search(segments, depth: 0, best: &best, accepts)
        return best == .max ? nil : best
    }

    /// Deeper routes go first. They usually stand earlier in the policy, and then rule out the wider ones unseen.
    private func search(_ segments: [ByteSlice], depth: Int, best: inout Int, _ accepts: (Int) -> Bool) {
        if depth == segments.count {
            Self.lower(&best, to: ending, accepts)
        } else if !children.isEmpty {
            let key = Self.key(for: segments[depth])
            children[key]?.search(segments, depth: depth + 1, best: &best, accepts)
            if key != Self.anySegment {
                children[Self.anySegment]?.search(segments, depth: depth + 1, best: &best, accepts)
            }
        }
        Self.lower(&best, to: open, accepts)
    }

    private static func lower(_ best: inout Int, to positions: [Int], _ accepts: (Int) -> Bool) {
        for position in positions {
            guard position < best else { return }
            if accepts(position) { best = position }
        }
    }

    /// FNV-1a. Segments that collide only share a branch.
    private static func key(for segment: ByteSlice) -> UInt64 {
        segment.reduce(0xcbf2_9ce4_8422_2325) { ($0 ^ UInt64($1)) &* 0x100_0000_01b3 }
    }
}
