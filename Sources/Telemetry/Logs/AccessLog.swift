import Gateway
import Net
import Primitives

/// One loop's lines for the access log.
package final class AccessLog: TelemetrySink {
    private var lines: Bytes = []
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
        AccessRecord(record, of: context).write(into: &lines)
    }

    package func flush() {
        guard !lines.isEmpty else { return }
        log.write(lines)
        lines = []
    }
}
