import Primitives

/// A tree of the routes' leading segments and hosts, so that a request is compared only with the routes that could match.
/// It may offer a route that does not match, and never leaves out one that does.
final class RouteIndex: Sendable {
    private typealias Entry = (position: Int, hosts: Set<String>?, parts: ArraySlice<PathPattern.Part>)

    /// Positions of routes, in order.
    private final class Positions: Sendable {
        private let ofAnyHost: [Int]
        private let byHost: [String: [Int]]

        /// Nil for none, which spares most steps of a search their reference counting.
        init?(_ entries: [Entry]) {
            guard !entries.isEmpty else { return nil }
            var (ofAnyHost, byHost) = ([Int](), [String: [Int]]())
            for (position, hosts, _) in entries {
                if hosts == nil, ofAnyHost.last != position { ofAnyHost.append(position) }
                for host in hosts ?? [] where byHost[host]?.last != position {
                    byHost[host, default: []].append(position)
                }
            }
            (self.ofAnyHost, self.byHost) = (ofAnyHost, byHost)
        }

        @inline(never) func lower(_ best: inout Int, on host: String?, _ accepts: (Int) -> Bool) {
            if let host, !byHost.isEmpty, let named = byHost[host] { RouteIndex.lower(&best, to: named, accepts) }
            RouteIndex.lower(&best, to: ofAnyHost, accepts)
        }
    }

    /// Bounds the tree's size. A longer pattern is filed as if `**` followed.
    private static let maximumDepth: Int = 16
    private static let anySegment: UInt64 = key(for: "*".slice)

    /// In the order of their keys. The keys are hashes already, and a dictionary would hash them again.
    private let children: [(key: UInt64, index: RouteIndex)]
    private let anyChild: RouteIndex?
    /// The routes whose patterns end here, and those that go on with `**`.
    private let ending: Positions?
    private let open: Positions?

    /// Each pattern is filed under every one of its readings, so one tree serves them all.
    convenience init(_ routes: [Route], byHost: Bool = true, withAllUnderThem: Bool = false) {
        let entries = routes.enumerated().flatMap { at, route in
            route.path.readings.map {
                Entry(at, byHost ? route.hosts : nil, (withAllUnderThem ? PathPattern.opened($0) : $0)[...])
            }
        }
        self.init(entries, depth: 0)
    }

    private init(_ entries: [Entry], depth: Int) {
        var ending: [Entry] = []
        var open: [Entry] = []
        var deeper: [UInt64: [Entry]] = [:]
        for (position, hosts, parts) in entries {
            switch parts.first {
            case nil:
                ending.append((position, hosts, parts))
            case let part where part == .any || depth == Self.maximumDepth:
                open.append((position, hosts, parts))
            case .literal(let segment):
                deeper[Self.key(for: segment), default: []].append((position, hosts, parts.dropFirst()))
            default:
                deeper[Self.anySegment, default: []].append((position, hosts, parts.dropFirst()))
            }
        }
        self.ending = Positions(ending)
        self.open = Positions(open)
        anyChild = deeper.removeValue(forKey: Self.anySegment).map { RouteIndex($0, depth: depth + 1) }
        children = deeper.sorted { $0.key < $1.key }.map { ($0.key, RouteIndex($0.value, depth: depth + 1)) }
    }

    /// The lowest position among the routes that could match and that `accepts` takes.
    func first(for segments: [ByteSlice], on host: String? = nil, where accepts: (Int) -> Bool) -> Int? {
        var best = Int.max
        segments.withUnsafeBufferPointer { search($0.span, on: host, best: &best, accepts) }
        return best == .max ? nil : best
    }

    /// Deeper routes go first. They usually stand earlier in the policy, and then rule out the wider ones unseen.
    private func search(
        _ segments: Span<ByteSlice>, on host: String?, best: inout Int, _ accepts: (Int) -> Bool
    ) {
        if segments.isEmpty {
            ending?.lower(&best, on: host, accepts)
        } else {
            let rest = segments.extracting(droppingFirst: 1)
            if !children.isEmpty {
                child(for: Self.key(for: segments[0]))?.search(rest, on: host, best: &best, accepts)
            }
            anyChild?.search(rest, on: host, best: &best, accepts)
        }
        open?.lower(&best, on: host, accepts)
    }

    private func child(for key: UInt64) -> RouteIndex? {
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
