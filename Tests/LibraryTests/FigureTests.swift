import Store
import TestSupport
import Testing

private func sketch(_ members: Range<Int>, precision: Int) -> HyperLogLog {
    var sketch = HyperLogLog(precision: precision)
    for member in members { sketch.insert(.init(hashing: String(member))) }
    return sketch
}

struct FigureTests {
    @Test func smallNumbersAreExact() {
        for count in [0, 1, 2, 100, 2000] { #expect(sketch(0..<count, precision: 16).count == count) }
    }

    @Test(arguments: [(8, 100), (8, 30000), (12, 1100), (12, 10000), (14, 60000), (16, 20000)])
    func anEstimateIsWithinThreeStandardErrors(precision: Int, count: Int) {
        let found = sketch(0..<count, precision: precision)
        #expect(found.error > 0 && abs(Double(found.count - count)) <= 3 * found.error * Double(count))
    }

    @Test func mergingGivesWhatOneSketchOfAllWouldBe() {
        var random = Seeded(1)
        for _ in 0..<40 {
            let (first, second) = (Int.random(in: 4...12, using: &random), Int.random(in: 4...12, using: &random))
            let end = Int.random(in: 1...2000, using: &random)
            let middle = Int.random(in: 0...end, using: &random)
            var merged = sketch(0..<middle, precision: first)
            merged.merge(sketch(middle / 2..<end, precision: second))
            #expect(merged == sketch(0..<end, precision: min(first, second)))
        }
    }

    /// A hundred routes with every kind of label, all with more clients than any sketch holds exactly.
    private func crowded() -> Stats {
        var route = RouteStats()
        func add(_ series: Series, _ sketch: HyperLogLog) {
            var tally = Tally(of: series)
            (tally.requests, tally.sketch) = (1_000_000, sketch)
            route.tallies[series] = tally
        }
        let (total, part) = (sketch(0..<20000, precision: 11), sketch(0..<2000, precision: 6))
        for isRefused in [false, true] {
            for candidate in ["", "1a2b3c4d"] {
                for kind in [Series.Dimension.installs, .others] {
                    add(Series(kind, isRefused: isRefused, candidate: candidate), total)
                }
            }
            for number in 0..<30 {
                add(Series(.version, "android 1234567890.1234567890.\(number)", isRefused: isRefused), part)
                add(Series(.reason, "tier_insufficient reason_\(number)", isRefused: true), part)
            }
        }
        var stats = Stats()
        for number in 0..<100 { stats.routes["/a/long/name/for/a/route/number/\(number)/**"] = route }
        return stats
    }

    @Test func figuresFitTheirRoomAndKeepTheirTotals() throws {
        var stats = crowded()
        #expect(stats.encoded.count > 2_000_000)
        stats.fit()
        #expect(stats.encoded.count <= 500_000)
        #expect(try Stats(decoding: stats.encoded[...]) == stats)
        let installs = try #require(stats.routes.values.first?.tallies[Series(.installs, isRefused: false)])
        #expect(installs.requests == 1_000_000 && abs(Double(installs.clients) / 20000 - 1) < 3 * installs.sketch.error)
    }

    @Test func aDamagedPieceSpoilsNoOther() {
        var stats = Stats()
        stats.routes["/a"] = RouteStats()
        let whole = stats.encoded[...]
        #expect(Stats(merging: [[9, 9], whole, whole.dropLast(), []]) == stats)
    }

    @Test func thirtyDaysOfAHundredCrowdedRoutesTakeUnder50MB() async throws {
        // Made beforehand, since a debug build would hold up the store's loop for a second.
        var stats = crowded()
        stats.fit()
        let fitted = stats
        try await withStore(.redis) { store, _, clock, servers in
            let archive = StatsArchive(store: store)
            let now = clock.now.minute
            // The store's own clock stands still too, so the hours of earlier days stay, and are deleted by hand.
            let earlierDays = (2...31).map { now - $0 * 1440 }
            for minute in earlierDays + (0...25).map({ now - $0 * 60 }) { try await archive.add(fitted, at: minute) }
            for minute in earlierDays {
                _ = try await servers[0].cli("del", "attestgate:l:figures:hour:\(minute - minute % 60)")
            }
            let used = try await servers[0].cli("info", "memory").firstMatch(of: /used_memory:(\d+)/)?.1
            #expect((20_000_000..<45_000_000).contains(used.flatMap { Int($0) } ?? 0))
        }
    }
}
