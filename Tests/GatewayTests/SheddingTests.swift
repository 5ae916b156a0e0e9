import TestSupport
import Testing

struct SheddingTests {
    private static let question = Request(
        "GET", "/public/a",
        headers: [("X-Original-Method", "GET"), ("X-Original-URI", "/public/a"), ("X-Forwarded-Host", "a")])

    /// The answers to three requests at a loop that is behind: one that waits for three seconds, one that arrives
    /// then, and one that is late when it is read.
    private func answers(of bound: LoopBound<any HTTPHandler>, _ clock: TestClock) async throws -> [Response?] {
        let loop = Loops.gateway[0]
        clock.setLag(.seconds(1))
        return try await loop.run {
            let handler = bound.value
            let overload = try #require(handler.overload)
            let exchanges = (0..<3).map { _ in MemoryExchange(Self.question.head, body: []) }
            return try await loop.map([0, 1, 2]) { index in
                if index == 1 { clock.advance(.seconds(3)) }
                guard index == 2 else {
                    await handler.handle(exchanges[index])
                    return try exchanges[index].response()
                }
                _ = await overload.waitToRead(1, since: clock.queueTime(loop))
                return overload.refusal(of: exchanges[index], isLate: true)
            }
        }
    }

    @Test(arguments: [false, true]) func whatWaitsTooLongOrComesLateIsShed(isForwardAuth: Bool) async throws {
        try await withPipeline {
            $0.top = "forward_auth: {listen: '127.0.0.1:0', dialect: nginx}"
        } test: { fixture in
            let handler = try await fixture.runtimes[0].handlers(forwardAuthIndex: isForwardAuth ? 0 : nil)[0]
            let answers = try await answers(of: handler, fixture.clock)
            #expect(answers.map { $0?.outcome } == ["overloaded", "200", "overloaded"])
            let refusals = [answers[0], answers[2]]
            // nginx would turn a 503 into 500.
            #expect(refusals.allSatisfy { $0?.status == (isForwardAuth ? 403 : 503) })
            let waits = Set(refusals.compactMap { $0?.headers["retry-after"]?.decimal })
            #expect(waits.count == 2 && waits.isSubset(of: 2...5))
            let shed = try await fixture.series(.shedRequests).filter { $0["value"].int != 0 }
            #expect(shed.count == 1 && shed.first?["value"].int == 2 && shed[0].encoded.text.contains("anonymous"))
        }
    }
}
