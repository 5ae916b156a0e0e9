import Net
import Policy
import Primitives

/// Delivers alerts to the operator's URL, signed, and tries again when it fails.
package struct AlertWebhook {
    private static let attempts: Int = 6

    private let url: HTTPURL
    private let secret: String
    private let vendors: any VendorClient
    private let log: Log
    private let counters: Counters
    private let clock: WallClock
    private let loop: EventLoop
    private let isRunning: () -> Bool

    /// Nil when the policy names no webhook.
    package init?(
        _ settings: Policy.Alerts, vendors: any VendorClient, log: Log, counters: Counters, clock: @escaping WallClock,
        on loop: EventLoop, while isRunning: @escaping () -> Bool
    ) {
        guard let url = settings.webhook, let secret = settings.secret else { return nil }
        self.url = url
        self.secret = secret
        self.vendors = vendors
        self.log = log
        self.counters = counters
        self.clock = clock
        self.loop = loop
        self.isRunning = isRunning
    }

    func deliver(_ alert: JSON) async {
        let body = alert.encoded
        for failures in 0..<Self.attempts where isRunning() {
            let time = String(clock().seconds)
            let signature = ("\(time).".bytes + body).hmacSHA256(key: secret.bytes).hex
            let headers = [("Content-Type", "application/json"), ("X-Attest-Signature", "t=\(time),v1=\(signature)")]
            let reply = try? await vendors.send(VendorRequest(url: url.description, headers: headers, body: body))
            if (200..<300).contains(reply?.status ?? 0) { return counters.count(.webhooks, "delivered") }
            await loop.sleep(TimeSpan.milliseconds(250).backedOff(failures: failures * 2, limit: .minutes(2)))
        }
        counters.count(.webhooks, "failed")
        log.warn("webhook_failed", "the alert webhook failed \(Self.attempts) times")
    }
}
