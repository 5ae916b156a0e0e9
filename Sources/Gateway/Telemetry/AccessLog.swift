import Net
import Primitives

/// One loop's lines for the access log, and its recent refusals for the dashboard.
package final class AccessLog: TelemetrySink {
    private static let maximumRefusals: Int = 1000

    package private(set) var recentRefusals: [AccessRecord] = []
    private var nextRefusal: Int = 0
    private var lines: Bytes = []
    private let log: Log
    private let loop: EventLoop

    package init(log: Log, on loop: EventLoop) {
        self.log = log
        self.loop = loop
    }

    package func take(_ record: borrowing RequestRecord, of context: RequestContext) {
        let mode = context.snapshot.policy.accessLog
        guard record.failure != nil || mode == .all else { return }
        let line = AccessRecord(record, of: context)
        if record.failure != nil { remember(line) }
        guard mode != .none else { return }
        // Lines gather for a moment, so that the log's thread is woken for many at once.
        if lines.isEmpty {
            loop.spawn { [self] in
                await loop.sleep(.milliseconds(10))
                flush()
            }
        }
        line.write(into: &lines)
    }

    private func remember(_ refusal: AccessRecord) {
        if recentRefusals.count < Self.maximumRefusals {
            recentRefusals.append(refusal)
        } else {
            recentRefusals[nextRefusal] = refusal
        }
        nextRefusal = (nextRefusal + 1) % Self.maximumRefusals
    }

    package func flush() {
        guard !lines.isEmpty else { return }
        log.write(lines)
        lines = []
    }
}
