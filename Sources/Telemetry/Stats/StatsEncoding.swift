import Primitives

/// The stored form of statistics: a version, and then each route with its tallies and its trend.
extension Stats {
    private static let version: Int = 1

    /// A little more than `encoded` has.
    var encodedSize: Int {
        routes.reduce(4) { size, route in
            route.value.tallies.reduce(size + route.key.utf8.count + 6 + route.value.trend.count * 12) {
                $0 + $1.key.label.utf8.count + $1.key.candidate.utf8.count + 8 + $1.value.sketch.encodedSize
            }
        }
    }

    package var encoded: Bytes {
        var out = Bytes()
        out.add(varint: Self.version)
        for (name, route) in routes {
            out.add(counted: name)
            out.add(varint: route.tallies.count)
            for (series, tally) in route.tallies {
                out.add(varint: series.dimension.rawValue * 2 + (series.isRefused ? 1 : 0))
                out.add(counted: series.label)
                out.add(counted: series.candidate)
                out.add(varint: tally.requests)
                tally.sketch.encode(into: &out)
            }
            out.add(varint: route.trend.count)
            for (minute, point) in route.trend {
                for number in [minute, point.requests, point.refused] { out.add(varint: number) }
            }
        }
        return out
    }

    package init(decoding bytes: ByteSlice) throws {
        self.init()
        var reader = ByteReader(bytes)
        guard try reader.varint() == Self.version else { throw Malformed("the figures have another version") }
        while !reader.rest.isEmpty {
            let name = try reader.countedText()
            var route = RouteStats()
            for _ in 0..<(try reader.varint()) {
                let (kind, label, candidate) = try (reader.varint(), reader.countedText(), reader.countedText())
                guard let dimension = Series.Dimension(rawValue: kind / 2) else {
                    throw Malformed("the figures have an unknown dimension")
                }
                let series = Series(dimension, label, isRefused: kind % 2 == 1, candidate: candidate)
                var tally = Tally(of: series)
                tally.requests = try reader.varint()
                tally.sketch = try HyperLogLog(from: &reader)
                route.tallies[series] = tally
            }
            for _ in 0..<(try reader.varint()) {
                let minute = try reader.varint()
                var point = RouteStats.Point()
                point.requests = try reader.varint()
                point.refused = try reader.varint()
                route.trend[minute] = point
            }
            routes[name] = route
        }
    }

    /// The sum of stored statistics. A damaged one is left out, so that it cannot spoil the rest.
    package init(merging stored: [ByteSlice]) {
        self.init()
        for stats in stored.lazy.compactMap({ try? Stats(decoding: $0) }) {
            if routes.isEmpty { self = stats } else { merge(stats) }
        }
    }
}

extension Array where Element == UInt8 {
    /// LEB128.
    mutating func add(varint value: Int) {
        var rest = Swift.max(0, value)
        while rest >= 0x80 {
            append(UInt8(rest & 0x7f) | 0x80)
            rest >>= 7
        }
        append(UInt8(rest))
    }

    fileprivate mutating func add(counted text: String) {
        add(varint: text.utf8.count)
        add(text: text)
    }
}

extension ByteReader {
    /// At most 42 bits, so that sums of these cannot overflow.
    mutating func varint() throws -> Int {
        var value = 0
        for shift in stride(from: 0, to: 42, by: 7) {
            let next = try byte()
            value |= Int(next & 0x7f) << shift
            if next < 0x80 { return value }
        }
        throw Malformed("a number is too long")
    }

    fileprivate mutating func countedText() throws -> String { try take(varint()).text }
}
