import Gateway
import Net
import Primitives
import Synchronization

/// Sends all loops' spans to the collector, one batch at a time. When its queue is full, spans are dropped and counted.
///
/// It runs only while spans wait, on the loop that brought the first of them.
package final class SpanExporter: Sendable {
    private struct State {
        var spans: [Bytes] = []
        /// Those of the latest span; nil while nothing runs.
        var settings: TraceSettings?
        var flushes: Int = 0
        var isFailing: Bool = false
    }

    private static let attempts: Int = 3
    private static let longestPause: TimeSpan = .seconds(30)
    private static let tick: TimeSpan = .milliseconds(20)

    private let state: Mutex<State> = Mutex(State())
    private let vendors: any VendorClient
    private let log: Log
    private let counters: Counters

    package init(vendors: any VendorClient, log: Log, counters: Counters) {
        self.vendors = vendors
        self.log = log
        self.counters = counters
    }

    /// `write` gives `count` spans, and is not called when there is no room for them.
    func add(count: Int, _ settings: TraceSettings, on loop: EventLoop, write: () -> [Bytes]) {
        guard state.withLock({ $0.spans.count + count <= settings.queueSize }) else { return note(count, "dropped") }
        let spans = write()
        let wasIdle = state.withLock { state in
            defer { state.settings = settings }
            state.spans += spans
            return state.settings == nil
        }
        if wasIdle { loop.spawn { [self] in await run(on: loop) } }
    }

    /// Sends what waits, and gives up after two seconds. To be called on `loop`.
    package func flush(on loop: EventLoop) async {
        let deadline = loop.now + .seconds(2)
        state.withLock { $0.flushes += 1 }
        while state.withLock({ $0.settings != nil }), loop.now < deadline { await loop.sleep(Self.tick) }
        state.withLock { $0.flushes -= 1 }
    }

    private func run(on loop: EventLoop) async {
        var since = loop.now
        while true {
            let waited = loop.now - since
            let next = state.withLock { state -> (batch: [Bytes], settings: TraceSettings)? in
                if state.spans.isEmpty { state.settings = nil }
                guard let settings = state.settings else { return nil }
                let isDue = waited >= settings.delay || state.spans.count >= settings.batchSize || state.flushes > 0
                let batch = Array(state.spans.prefix(isDue ? settings.batchSize : 0))
                state.spans.removeFirst(batch.count)
                return (batch, settings)
            }
            guard let (batch, settings) = next else { return }
            if batch.isEmpty {
                await loop.sleep(Self.tick)
            } else {
                await deliver(batch, settings, on: loop)
                since = loop.now
            }
        }
    }

    private func deliver(_ batch: [Bytes], _ settings: TraceSettings, on loop: EventLoop) async {
        let request = VendorRequest(
            url: settings.url, headers: [("Content-Type", "application/json")] + settings.headers,
            body: Self.body(of: batch, from: settings.resource), timeout: settings.timeout)
        for attempt in 1...Self.attempts {
            var pause = TimeSpan.milliseconds(500).backedOff(failures: attempt, limit: Self.longestPause)
            do {
                let reply = try await vendors.send(request)
                guard !(200..<300).contains(reply.status) else { return noteDelivery(of: batch.count, reply) }
                noteFailure("the collector answered \(reply.status)")
                guard [429, 502, 503, 504].contains(reply.status) else { break }
                pause = min(reply.retryAfter ?? pause, Self.longestPause)
            } catch { noteFailure("the collector did not answer: \(error)") }
            if attempt < Self.attempts { await loop.sleep(pause) }
        }
        note(batch.count, "failed")
    }

    private static func body(of spans: [Bytes], from resource: [String: String]) -> Bytes {
        let attributes = resource.sorted { $0.key < $1.key }.map {
            JSON.of(["key": $0.key, "value": JSON.of(["stringValue": $0.value])])
        }
        var body = Bytes()
        body.reserveCapacity(spans.reduce(1024) { $0 + $1.count + 1 })
        body.add("{\"resourceSpans\":[{\"resource\":")
        body.add(json: .of(["attributes": attributes]))
        body.add(",\"scopeSpans\":[{\"scope\":{\"name\":\"attestgate\"},\"spans\":[")
        for (index, span) in spans.enumerated() {
            if index > 0 { body.add(",") }
            body += span
        }
        body.add("]}]}]}")
        return body
    }

    private func noteDelivery(of count: Int, _ reply: VendorReply) {
        let rejected = min(max(reply.json["partialSuccess"]["rejectedSpans"].looseInt ?? 0, 0), count)
        state.withLock { $0.isFailing = false }
        note(count - rejected, "exported")
        if rejected > 0 { note(rejected, "failed") }
    }

    /// Only the first of a row of failures is logged.
    private func noteFailure(_ message: String) {
        guard !state.withLock({ exchange(&$0.isFailing, with: true) }) else { return }
        log.warn("export_failed", message)
    }

    private func note(_ count: Int, _ result: String) { counters.add(count, to: .spans, result) }
}
