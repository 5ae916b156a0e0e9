import Primitives

/// A tree of the routes' leading segments, so that a path is compared only with the routes that could match it.
/// It may offer a route that does not match, and never leaves out one that does.
final class RouteIndex: Sendable {
    private typealias Entry = (position: Int, parts: ArraySlice<PathPattern.Part>)

    /// Bounds the tree's size. A longer pattern is filed as if `**` followed.
    private static let maximumDepth: Int = 16
    private static let anySegment: UInt64 = key(for: "*".slice)

    /// In the order of their keys. The keys are hashes already, and a dictionary would hash them again.
    private let children: [(key: UInt64, index: RouteIndex)]
    private let anyChild: RouteIndex?
    /// The positions, in order, of the routes whose patterns end here, and of those that go on with `**`.
    private let ending: [Int]
    private let open: [Int]

    /// Each pattern is filed under every one of its readings, so one tree serves them all.
    convenience init(_ routes: [Route]) {
        self.init(routes.enumerated().flatMap { at, route in route.path.readings.map { (at, $0[...]) } }, depth: 0)
    }

    private init(_ entries: [Entry], depth: Int) {
        var ending: [Int] = []
        var open: [Int] = []
        var deeper: [UInt64: [Entry]] = [:]
        for (position, parts) in entries {
            switch parts.first {
            case nil:
                if ending.last != position { ending.append(position) }
            case let part where part == .any || depth == Self.maximumDepth:
                if open.last != position { open.append(position) }
            case .literal(let segment):
                deeper[Self.key(for: segment), default: []].append((position, parts.dropFirst()))
            default:
                deeper[Self.anySegment, default: []].append((position, parts.dropFirst()))
            }
        }
        self.ending = ending
        self.open = open
        anyChild = deeper.removeValue(forKey: Self.anySegment).map { RouteIndex($0, depth: depth + 1) }
        children = deeper.sorted { $0.key < $1.key }.map { ($0.key, RouteIndex($0.value, depth: depth + 1)) }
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
        } else {
            child(for: segments[depth])?.search(segments, depth: depth + 1, best: &best, accepts)
            anyChild?.search(segments, depth: depth + 1, best: &best, accepts)
        }
        Self.lower(&best, to: open, accepts)
    }

    private func child(for segment: ByteSlice) -> RouteIndex? {
        guard !children.isEmpty else { return nil }
        let key = Self.key(for: segment)
        var range = children.indices
        while !range.isEmpty {
            let middle = range.lowerBound + range.count / 2
            if children[middle].key == key { return children[middle].index }
            range = children[middle].key < key ? middle + 1..<range.upperBound : range.lowerBound..<middle
        }
        return nil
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
