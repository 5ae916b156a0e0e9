import Primitives

/// A tree of the routes' leading segments, so that a path is compared only with the routes that could match it.
/// It may offer a route that does not match, and never leaves out one that does.
struct RouteIndex: Sendable {
    /// Bounds the tree's size. A longer pattern is filed as if `**` followed.
    private static let maximumDepth: Int = 16
    private static let anySegment: UInt64 = key(for: "*".slice)

    /// In the order of their keys. The keys are hashes already, and a dictionary would hash them again.
    private var children: [(key: UInt64, index: RouteIndex)] = []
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
            let place = place(of: key)
            if place == children.count || children[place].key != key { children.insert((key, RouteIndex()), at: place) }
            children[place].index.add(position, parts, depth: depth + 1)
        }
    }

    /// Where the child with this key is, or would go.
    private func place(of key: UInt64) -> Int {
        var range = children.indices
        while !range.isEmpty {
            let middle = range.lowerBound + range.count / 2
            range = children[middle].key < key ? middle + 1..<range.upperBound : range.lowerBound..<middle
        }
        return range.lowerBound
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
            search(child: key, segments, depth: depth, best: &best, accepts)
            if key != Self.anySegment { search(child: Self.anySegment, segments, depth: depth, best: &best, accepts) }
        }
        Self.lower(&best, to: open, accepts)
    }

    private func search(
        child key: UInt64, _ segments: [ByteSlice], depth: Int, best: inout Int, _ accepts: (Int) -> Bool
    ) {
        guard case let place = place(of: key), place < children.count, children[place].key == key else { return }
        children[place].index.search(segments, depth: depth + 1, best: &best, accepts)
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
