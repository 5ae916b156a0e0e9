import Synchronization
import TestSupport
import Testing

struct AlertTests {
    @Test func eachCauseIsRaisedOnceAPeriodAndDeliveredSigned() async throws {
        try await withGateway {
            $0.apple = ["expect: {launch: [app_store], bundle_version: ['>= 100']}"]
        } test: { fixture in
            let deliveries = Collected<(signature: String, body: Bytes)>()
            let hook = try await fixture.serve { exchange in
                deliveries.add(
                    (
                        exchange.request.headers["x-attest-signature"]?.text ?? "",
                        try await exchange.readBody(limit: 9999, until: .never)
                    ))
                await exchange.send(Response(status: deliveries.items.count == 1 ? 500 : 204))
            }
            try await fixture.reload {
                $0.top =
                    "alerts: {webhook: 'http://\(hook.endpoint)', secret: s3, unsupported_per_user: 3, unsupported_per_app: 6}"
            }
            for _ in 0..<2 {
                let clone = try await fixture.iPhone {
                    $0.category = 5
                    $0.bundleVersion = "99"
                }.enroll()
                try await clone.renew(withEvidence: true)
                clone.iPhone.counter = 0
                #expect(
                    try await [
                        fixture.outcome(clone.renewal(withEvidence: true)),
                        fixture.details(of: clone)["counter_faults"].serialized,
                    ] == ["counter_stale", "1"])
                for _ in 0..<4 {
                    _ = try await fixture.client.send(
                        get("/public/a", ("X-Sample-User", "ann"), ("X-Attest-Unavailable", "unsupported")))
                }
            }
            let causes: [AlertCause] = [
                .unexpectedLaunch, .unexpectedBundleVersion, .counterWentBack, .unsupportedForUser, .unsupportedForApp,
            ]
            try await eventually("five alerts and one retry") { deliveries.items.count == 6 }
            #expect(causes.map { fixture.alerts($0).count } == [1, 1, 1, 1, 1])
            for (signature, body) in deliveries.items {
                let time = fixture.clock.now.seconds
                #expect(signature == "t=\(time),v1=" + ("\(time).".bytes + body).hmacSHA256(key: "s3".bytes).hex)
            }
            fixture.clock.advance(.hours(1))
            try await fixture.iPhone { $0.category = 5 }.enroll()
            try await eventually("the next period's alert") { fixture.alerts(.unexpectedLaunch).count == 2 }
        }
    }
}
