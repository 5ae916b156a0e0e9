import Net
import Primitives
import Synchronization

/// JSON lines, written by a thread of their own. When the reader is too slow, lines are dropped and counted.
package final class Log: Sendable {
    package static let maximumBacklog: Int = 16 << 20

    private let thread: WorkerThread<Bytes>
    private let unwritten: ConcurrencyLimit = ConcurrencyLimit()
    private let dropped: Atomic<Int> = Atomic(0)
    private let clock: WallClock

    package init(clock: @escaping WallClock = { .now }, write: @escaping @Sendable (Bytes) -> Void) throws {
        self.clock = clock
        thread = try WorkerThread(capacity: Self.maximumBacklog) { [unwritten] chunks in
            write(chunks.count == 1 ? chunks[0] : Bytes(chunks.joined()))
            unwritten.release(chunks.count)
        }
    }

    deinit { thread.stop() }

    package var droppedLines: Int { dropped.load(ordering: .relaxed) }

    package func write(_ lines: Bytes) {
        _ = unwritten.acquire(limit: .max)
        guard !thread.submit(lines, weight: lines.count) else { return }
        unwritten.release()
        dropped.add(lines.count { $0 == 10 }, ordering: .relaxed)
    }

    package func event(_ name: String, level: String = "info", _ members: KeyValuePairs<String, (any JSONValue)?>) {
        let head = JSON.of(["time": clock(), "level": level, "event": name]).members ?? []
        write(JSON.object(head + (JSON.of(members).members ?? [])).encoded + [10])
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
