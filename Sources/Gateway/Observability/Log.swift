import Net
import Primitives
import Synchronization

/// JSON lines, written by a thread of their own. When the reader is too slow, or the write fails, lines are dropped and counted.
package final class Log: Sendable {
    package static let maximumBacklog: Int = 16 << 20

    private let thread: WorkerThread<Bytes>
    private let unwritten: ConcurrencyLimit = ConcurrencyLimit()
    private let dropped: LineCount = LineCount()
    private let clock: WallClock

    package init(clock: @escaping WallClock = { .now }, write: @escaping @Sendable (Bytes) throws -> Void) throws {
        self.clock = clock
        thread = try WorkerThread(capacity: Self.maximumBacklog) { [unwritten, dropped] chunks in
            let lines = chunks.count == 1 ? chunks[0] : Bytes(chunks.joined())
            do { try write(lines) } catch { dropped.add(lines) }
            unwritten.release(chunks.count)
        }
    }

    deinit { thread.stop() }

    package var droppedLines: Int { dropped.value.load(ordering: .relaxed) }

    package func write(_ lines: Bytes) {
        _ = unwritten.acquire(limit: .max)
        guard !thread.submit(lines, weight: lines.count) else { return }
        unwritten.release()
        dropped.add(lines)
    }

    package func event(_ name: String, level: String = "info", _ members: KeyValuePairs<String, (any JSONValue)?>) {
        write(Self.line(name, level: level, at: clock(), members))
    }

    package static func line(
        _ name: String, level: String = "info", at time: Timestamp, _ members: KeyValuePairs<String, (any JSONValue)?>
    ) -> Bytes {
        let head = JSON.of(["time": time, "level": level, "event": name]).members ?? []
        return JSON.object(head + (JSON.of(members).members ?? [])).encoded + [10]
    }

    package func warn(_ name: String, _ message: String) { event(name, level: "warning", ["message": message]) }

    /// Waits, for a second at most, until all is written.
    package func flush(on loop: EventLoop) async {
        try? await loop.run { [unwritten] in
            let deadline = loop.now + .seconds(1)
            while unwritten.used > 0, loop.now < deadline { await loop.sleep(.milliseconds(1)) }
        }
    }
}

private final class LineCount: Sendable {
    let value: Atomic<Int> = Atomic(0)

    func add(_ lines: Bytes) { value.add(lines.count { $0 == 10 }, ordering: .relaxed) }
}
