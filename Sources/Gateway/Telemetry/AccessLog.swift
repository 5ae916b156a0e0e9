import Net
import Primitives

/// One loop's lines for the access log, and its recent refusals for the dashboard.
package final class AccessLog: TelemetrySink {
    private static let maximumRefusals: Int = 1000

    package private(set) var recentRefusals: [AccessRecord] = []
    private var nextRefusal: Int = 0
    /// One refusal for overload is remembered each second, so that a flood of them does not push out all others.
    private var lastOverloadSecond: Int = 0
    private var lines: Bytes = []
    private let log: Log
    private let loop: EventLoop

    package init(log: Log, on loop: EventLoop) {
        self.log = log
        self.loop = loop
    }

    package func take(_ record: borrowing RequestRecord, of context: RequestContext) {
        let mode = context.snapshot.policy.accessLog
        var isRemembered = record.failure != nil
        if record.failure?.code == .overloaded {
            isRemembered = lastOverloadSecond != context.now.seconds
            lastOverloadSecond = context.now.seconds
        }
        guard isRemembered || mode == .all || mode == .refusals && record.failure != nil else { return }
        let line = AccessRecord(record, of: context)
        if isRemembered { remember(line) }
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
