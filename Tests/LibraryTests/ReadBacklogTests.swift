import TestSupport
import Testing

struct ReadBacklogTests {
    private let start = Deadline.longAgo + .days(1)

    private func take(_ limit: Int, from backlog: inout ReadBacklog<Int>, after milliseconds: Int) -> [String] {
        backlog.next(upTo: limit, at: start + .milliseconds(milliseconds)).map {
            "\($0.item)\($0.isLate ? " late" : "")"
        }
    }

    @Test func aShortBacklogIsReadInOrder() {
        var backlog = ReadBacklog<Int>()
        for item in 1...5 { backlog.add(item, byteCount: 10, since: start) }
        #expect(take(30, from: &backlog, after: 0) == ["1", "2", "3"])
        #expect(take(30, from: &backlog, after: 300) == ["4", "5"] && backlog.isEmpty)
    }

    @Test func onceSomeAreLateTheNewestGetAPartAndNobodyIsLeft() {
        var backlog = ReadBacklog<Int>()
        for item in 1...4 { backlog.add(item, byteCount: 10, since: start) }
        for item in 5...8 { backlog.add(item, byteCount: 10, since: start + .milliseconds(200)) }
        #expect(take(40, from: &backlog, after: 301) == ["8", "1 late", "2 late", "3 late"])
        #expect(take(40, from: &backlog, after: 302) == ["7", "4 late", "5", "6"] && backlog.isEmpty)
    }

    @Test func inputThatWaitedInItsSocketIsLateAtOnce() {
        var backlog = ReadBacklog<Int>()
        backlog.add(1, byteCount: 10, since: start + .milliseconds(400))
        backlog.add(2, byteCount: 10, since: start)
        #expect(take(40, from: &backlog, after: 400) == ["1", "2 late"])
    }
}
