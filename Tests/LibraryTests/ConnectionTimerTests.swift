import TestSupport
import Testing

/// A connection keeps one timer for all its waits, and each wait must still end at its own deadline.
struct ConnectionTimerTests {
    @Test(arguments: [TimeSpan.milliseconds(30), .hours(1)])
    func aWaitIsNotEndedByTheDeadlineOfTheOneBefore(earlier: TimeSpan) async throws {
        let loop = Loops.peers
        let server = try await HTTPServer.local(on: loop) { _ in }
        try await run {
            try await loop.run {
                let connection = try await Connection.open(server.endpoint, on: loop, until: loop.now + .seconds(5))
                defer { connection.close() }
                loop.spawn { connection.interrupt() }
                #expect(try await connection.awaitInput(until: loop.now + earlier))
                let deadline = loop.now + .milliseconds(80)
                #expect(try await !connection.awaitInput(until: deadline))
                #expect(loop.now >= deadline)
            }
        } finally: {
            await server.shutDown()
        }
    }
}
