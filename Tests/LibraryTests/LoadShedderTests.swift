import TestSupport
import Testing

/// A loop that serves ten requests each millisecond, under a clock that the test moves.
struct LoadShedderTests {
    private struct Stream {
        let name: String
        let priority: Priority
        let holders: Int
        var isLate = false
        /// Requests in each millisecond.
        let rate: (Int) -> Int
    }

    private struct Result {
        var served: [String: Int] = [:]
        var refused: [String: Int] = [:]
        var longestWait = 0
        /// From the third second on, when the first burst is over.
        var refusedAfterWaiting = 0
        var lastRefusal = 0
    }

    private func run(for milliseconds: Int, batch: Int = 80, _ streams: Stream...) -> Result {
        var shedder = LoadShedder<(name: String, at: Int)>()
        var result = Result()
        var random = Seeded(1)
        for time in 0..<milliseconds {
            let now = Deadline.longAgo + .days(1) + .milliseconds(time)
            var refused = time.isMultiple(of: 20) ? shedder.expire(at: now).map(\.name) : []
            if time >= 2000 { result.refusedAfterWaiting += refused.count }
            for stream in streams {
                for _ in 0..<stream.rate(time) {
                    let holder = FairShare.Holder.identity(
                        "\(stream.name)\(Int.random(in: 0..<stream.holders, using: &random))")
                    if shedder.acceptsOnArrival(holder, stream.priority, isLate: stream.isLate, at: now),
                        shedder.hasRoom(for: holder, stream.priority, at: now)
                    {
                        shedder.add((stream.name, time), for: holder, stream.priority, at: now)
                    } else {
                        refused.append(stream.name)
                    }
                }
            }
            for name in refused { result.refused[name, default: 0] += 1 }
            if !refused.isEmpty { result.lastRefusal = time }
            guard time.isMultiple(of: 8) else { continue }
            for item in shedder.next(upTo: batch, at: now) {
                result.served[item.name, default: 0] += 1
                result.longestWait = max(result.longestWait, time - item.at)
            }
        }
        return result
    }

    @Test func aBurstIsAbsorbed() {
        let result = run(
            for: 2500, Stream(name: "calls", priority: .verified, holders: 1) { $0 == 0 ? 5000 : 0 },
            Stream(name: "enrolments", priority: .anonymous, holders: 1) { $0 == 0 ? 9000 : 0 })
        #expect(result.served == ["calls": 5000, "enrolments": 9000] && result.refused.isEmpty)
    }

    @Test(arguments: [400, 1_000_000]) func aStandingQueueIsShedAndCapacityIsKept(phones: Int) {
        let result = run(for: 4000, Stream(name: "a", priority: .verified, holders: phones) { $0 < 3000 ? 30 : 5 })
        #expect(result.served["a"]! >= 35000 && result.longestWait < 700 && result.lastRefusal < 3600)
    }

    @Test(arguments: [8, 16, 80], [400, 1_000_000])
    func atAnySpeedALastingExcessIsRefusedOnArrival(batch: Int, phones: Int) {
        let result = run(
            for: 5000, batch: batch, Stream(name: "a", priority: .verified, holders: phones) { _ in 3 * batch / 8 })
        #expect(result.refusedAfterWaiting == 0 && result.served["a"]! >= 5000 * batch / 8 * 99 / 100)
    }

    @Test(arguments: [20, 300]) func modestClientsPassASlowLoopBesideGreedyOnes(greedy: Int) {
        let result = run(
            for: 5000, batch: 16, Stream(name: "greedy", priority: .verified, holders: greedy) { _ in 20 },
            Stream(name: "honest", priority: .verified, holders: 4000) { $0 < 4000 && $0.isMultiple(of: 2) ? 1 : 0 })
        #expect(result.served["honest"]! >= 1980)
    }

    @Test func aGreedyClientAloneIsRefused() {
        let result = run(
            for: 3000, Stream(name: "greedy", priority: .verified, holders: 1) { _ in 40 },
            Stream(name: "honest", priority: .verified, holders: 400) { _ in 5 })
        #expect(
            result.refused["honest"] == nil && result.refused["greedy"]! > 90000 && result.served["greedy"]! > 14000)
    }

    @Test(arguments: [400, 1_000_000]) func lateRequestsGiveWayToThoseOfTheirEquals(phones: Int) {
        let result = run(
            for: 3000, Stream(name: "a", priority: .verified, holders: phones) { _ in 20 },
            Stream(name: "late", priority: .verified, holders: phones, isLate: true) { $0 > 1000 ? 60 : 0 })
        // Only until they are seen to send as much as the others.
        #expect(result.served["late", default: 0] < result.served["a"]! / 50 && result.served["a"]! > 28000)
    }

    @Test func aLateRequestFromAModestClientStillPasses() {
        let result = run(
            for: 4000, Stream(name: "greedy", priority: .verified, holders: 20) { _ in 40 },
            Stream(name: "honest", priority: .verified, holders: 400, isLate: true) { _ in 1 })
        #expect(result.refused["honest"] == nil && result.served["honest"]! > 3800)
    }

    @Test func tokensGoAheadOfStrangersAndNobodyIsStarved() {
        let result = run(
            for: 4000, Stream(name: "tokens", priority: .verified, holders: 400) { _ in 9 },
            Stream(name: "strangers", priority: .anonymous, holders: 100) { _ in 30 },
            Stream(name: "health", priority: .anonymous, holders: 1) { $0.isMultiple(of: 500) ? 1 : 0 })
        #expect(result.refused.keys.sorted() == ["strangers"] && result.served["strangers"]! > 3000)
    }
}
