import Synchronization
import TestSupport
import Testing

struct FraudMetricTests {
    private let setting = Simulation.fraudMetricSetting.replacing("}", with: ", rate: 100000/s}")

    @Test func twoReplicasRefreshAThousandReceiptsOnceEach() async throws {
        let example = try File.read(projectRoot + "/policies/leaderboard.yaml").text
        let tiers = String(
            example[example.firstRange(of: "tiers:")!.lowerBound..<example.firstRange(of: "routes:")!.lowerBound])
        try await withPipeline {
            $0.store = .redis
            $0.apple = [setting]
            $0.top = tiers
            $0.routes = "- {path: /**, tier: casual}"
        } test: { fixture in
            try await fixture.addGateway()
            let apps = try (0..<1000).map { _ in try fixture.iPhone() }
            let farm = apps.prefix(3).map(\.iPhone.keyID)
            fixture.mock.with { state in
                for key in farm { state.riskMetrics[key] = 80 }
                state.faults[.fraud] =
                    [304, 401, 404, 429, 503, 400, 304, 401, 404, 429, 503, 500].map { .status($0) } + [
                        .empty, .garbage,
                    ]
            }
            for app in apps { try await app.enroll() }
            #expect(apps.allSatisfy { $0.tier == "ranked" })
            for _ in 0..<20 where fixture.mock.with(\.refreshes.count) < 1000 {
                async let other: Void = fixture.runtimes[1].catchUp()
                try await fixture.catchUp()
                try await other
                // A lease must not run out under a refresh that the background job has in hand.
                try await eventually("refreshes to settle") {
                    var counted = 0
                    for replica in 0..<2 {
                        let calls =
                            try await fixture.admin("GET", "/api/overview", replica: replica).json["metrics"][
                                Metric.vendorCalls.rawValue
                            ].array ?? []
                        counted += calls.filter { $0["vendor"].string == "apple" }.reduce(0) { $0 + $1["value"].int! }
                    }
                    return counted == fixture.mock.with { $0.calls[.fraud] ?? 0 }
                }
                if fixture.mock.with(\.refreshes.count) < 1000 { fixture.clock.advance(.minutes(4)) }
            }
            #expect(
                fixture.mock.with {
                    $0.refreshes.count == 1000 && $0.refreshes.values.allSatisfy { $0 == 1 } && $0.calls[.fraud] == 1014
                })
            try await eventually("the alert") { !fixture.alerts(.fraudMetric).isEmpty }
            for app in apps.prefix(4) { try await app.renew() }
            #expect(apps.prefix(4).map(\.tier) == ["casual", "casual", "casual", "ranked"])
            #expect(fixture.alerts(.fraudMetric).count == 1)
            #expect(try await [apps[0].signals(), apps[3].signals()] == ["many_keys", nil])
        }
    }

    @Test func aFailedRefreshChangesNothingAndIsRepeatedLaterAndLater() async throws {
        try await withPipeline {
            $0.apple = [setting]
        } test: { fixture in
            let app = try await fixture.iPhone().enroll()
            func metric(after span: TimeSpan) async throws -> Int? {
                fixture.clock.advance(span)
                try await fixture.catchUp()
                return try await fixture.details(of: app)["facts"]["fraud_metric"].int
            }
            try await eventually("the first refresh") { try await metric(after: .zero) == 1 }
            let key = app.iPhone.keyID
            fixture.mock.with {
                $0.riskMetrics[key] = 99
                $0.outages[.fraud] = .garbage
            }
            #expect(try await metric(after: .hours(23)) == 1 && fixture.mock.with { $0.calls[.fraud] } == 1)
            for _ in 0..<40 { #expect(try await metric(after: .minutes(4)) == 1) }
            #expect((4...10).contains(fixture.mock.with { $0.calls[.fraud] ?? 0 }))
            fixture.mock.with { $0.outages = [:] }
            try await eventually("the next refresh") { try await metric(after: .hours(1)) == 99 }
            // By default the metric blocks nobody.
            try await app.renew(withEvidence: true)
            #expect(app.tier == "strong")

            // "No data" ends the count only once the key has left Apple's window.
            fixture.mock.with { $0.outages[.fraud] = .status(404) }
            #expect(try await metric(after: .days(2)) == 99)
            try await eventually("the count to end") { try await metric(after: .days(1)) == 0 }
            #expect(try await fixture.clock.now - fixture.details(of: app)["enrolled_at"].time! > .days(30))
        }
    }

    @Test func oneAppsWrongKeyDoesNotHoldUpAnothersReceipts() async throws {
        let otherID = Simulation.appID + ".two"
        let wrong = setting.replacing(Simulation.appleKeyID, with: "WRONGKEY01")
        try await withPipeline {
            $0.apple = [setting]
            $0.edit = { $0.replacing("apps:\n", with: "apps:\n  two: {apple: {app_ids: [\(otherID)], \(wrong)}}\n") }
        } test: { fixture in
            for _ in 0..<8 { try await fixture.iPhone { $0.appID = otherID }.enroll() }
            try await eventually("the breaker to open") {
                try await fixture.catchUp()
                return try await fixture.series(.vendorUp).contains {
                    $0["vendor"].string == "apple" && $0["value"].int == 0
                }
            }
            let app = try await fixture.iPhone().enroll()
            try await eventually("the other app's metric") {
                try await fixture.catchUp()
                return try await fixture.details(of: app)["facts"]["fraud_metric"].int == 1
            }
        }
    }
}
