import Gateway
import Net
import Policy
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
        let isLogged = mode == .all || mode == .refusals && record.failure != nil
        let enrolment = record.endpoint == nil ? nil : Self.enrolmentLine(record, of: context)
        guard isLogged || enrolment != nil else { return }
        // Lines gather for a moment, so that the log's thread is woken for many at once.
        if lines.isEmpty {
            loop.spawn { [self] in
                await loop.sleep(.milliseconds(10))
                flush()
            }
        }
        if latest.time != context.now { latest = (context.now, context.now.description) }
        if isLogged { AccessRecord(record, of: context).write(into: &lines, timeText: latest.text, user: context.user) }
        if let enrolment { lines += enrolment }
    }

    /// An enrolment has claims once its install is stored, even if no tier admits it.
    private static func enrolmentLine(_ record: borrowing RequestRecord, of context: RequestContext) -> Bytes? {
        guard record.endpoint == "/attest/v1/enroll" || record.endpoint == "/apple/attest", let claims = record.claims
        else { return nil }
        return Log.line(
            "enrolled", at: context.now,
            [
                "request_id": context.id, "install": claims.id, "app": claims.app, "platform": claims.platform.rawValue,
                "tier": claims.tier, "app_version": claims.version, "client": context.client.description,
                "network": context.client.network.description, "attestation_key": claims.facts?[.attestationKey].first,
                "facts": claims.facts?.json, "code": record.failure?.code.rawValue,
            ])
    }

    package func flush() {
        guard !lines.isEmpty else { return }
        log.write(lines)
        lines = []
    }
}
