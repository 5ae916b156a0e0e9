import Gateway
import Net
import Primitives

/// One loop's lines for the access log.
package final class AccessLog: TelemetrySink {
    private var lines: Bytes = []
    /// Writing a time out costs as much as the rest of a line, and a busy loop has many lines for each.
    private var latest: (time: Timestamp, text: String) = (.distantPast, "")
    private let log: Log
    private let loop: EventLoop

    package init(log: Log, on loop: EventLoop) {
        self.log = log
        self.loop = loop
    }

    package func take(_ record: borrowing RequestRecord, of context: RequestContext) {
        let mode = context.snapshot.policy.accessLog
        guard mode == .all || mode == .refusals && record.failure != nil else { return }
        // Lines gather for a moment, so that the log's thread is woken for many at once.
        if lines.isEmpty {
            loop.spawn { [self] in
                await loop.sleep(.milliseconds(10))
                flush()
            }
        }
        if latest.time != context.now { latest = (context.now, context.now.description) }
        AccessRecord(record, of: context).write(into: &lines, timeText: latest.text)
    }

    package func flush() {
        guard !lines.isEmpty else { return }
        log.write(lines)
        lines = []
    }
}
