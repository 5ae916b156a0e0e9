import Gateway
import HTTP
import Net
import Primitives
import Simulator

/// Honest clients and five attacks, each held against the outcome that it should meet.
struct DemoStory {
    let simulation: Simulation
    let client: HTTPClient
    /// Counts the requests that reach the API.
    let arrivals: ConcurrencyLimit

    func tell() async throws -> Bool {
        let order = Request("POST", "/orders", body: "{\"item\":7,\"price\":499}".bytes)
        let iPhone = SimulatedApp(try SimulatedIPhone(simulation), client)
        let android = SimulatedApp(try SimulatedAndroid(simulation), client)
        var captured = order
        var results: [Bool] = []

        results.append(
            await step("An iPhone enrols and places an order", expecting: "200") {
                captured = try await iPhone.enroll().sign(order)
                return try await client.send(captured)
            })
        results.append(
            await step("An Android phone enrols and pays, with fresh evidence", expecting: "200") {
                try await android.enroll().call(Request("POST", "/payments", body: order.body), .attested)
            })
        results.append(
            await step("A browser passes a bot check and reads the catalog", expecting: "200") {
                try await SimulatedApp(SimulatedBrowser(simulation), client.onPage()).enroll().call(
                    Request("GET", "/catalog"))
            })
        results.append(
            await step("The iPhone's order is replayed", expecting: "proof_replayed") {
                try await client.send(captured)
            })
        results.append(
            await step("A stolen token is used with another key", expecting: "proof_invalid") {
                let thief = SimulatedApp(try SimulatedIPhone(simulation), client)
                thief.token = iPhone.token
                return try await thief.call(order)
            })
        results.append(
            await step("A signed order's body is changed on the way", expecting: "request_mismatch") {
                var changed = try await iPhone.sign(order)
                changed.body = "{\"item\":7,\"price\":1}".bytes
                return try await client.send(changed)
            })
        results.append(
            await step("A re-signed copy of the app enrols", expecting: "app_mismatch") {
                let copy = try SimulatedAndroid(simulation)
                copy.defect = .resigned
                return try await client.send(SimulatedApp(copy, client).enrolment())
            })
        results.append(
            await step("A rooted phone enrols, and places an order", expecting: "tier_insufficient") {
                let rooted = try SimulatedAndroid(simulation)
                rooted.root()
                return try await SimulatedApp(rooted, client).enroll().call(order)
            })
        let isRight = !results.contains(false) && arrivals.used == 3
        say(
            "\n\(arrivals.used) of \(results.count) requests reached the API. "
                + (isRight ? "Every outcome is right." : "AN OUTCOME IS WRONG."))
        return isRight
    }

    private func step(_ title: String, expecting expected: String, _ act: () async throws -> Response) async -> Bool {
        var outcome = ""
        var shown = ""
        do {
            let response = try await act()
            let seen = response.json["headers"]
            outcome = response.outcome
            shown =
                "\(response.status) "
                + (response.status == 200
                    ? "\(seen["x-attest-status"].plain), tier \(seen["x-attest-tier"].plain)" : outcome)
        } catch { shown = "\(error)" }
        say(
            "  \(outcome == expected ? "ok   " : "WRONG") \(title.padded(to: 56))\(shown)"
                + (outcome == expected ? "" : " (expected \(expected))"))
        return outcome == expected
    }
}

/// A mixed fleet that gives the console something to show.
struct DemoTraffic {
    private let simulation: Simulation
    private let client: HTTPClient
    private let mock: MockVendors
    private let loop: EventLoop

    init(_ simulation: Simulation, client: HTTPClient, mock: MockVendors, on loop: EventLoop) {
        self.simulation = simulation
        self.client = client
        self.mock = mock
        self.loop = loop
    }

    func run(for duration: TimeSpan) async throws {
        var apps: [SimulatedApp] = []
        for number in 0..<120 { apps.append(try await SimulatedApp(device(number), client).enroll()) }
        for _ in 0..<12 { apps.append(try await SimulatedApp(SimulatedBrowser(simulation), client.onPage()).enroll()) }
        let end = loop.now + duration
        while loop.now < end, let app = apps.randomElement() {
            let path =
                ["/feed/today", "/feed/today", "/feed/friends", "/search", "/search", "/items", "/catalog", "/health"]
                .randomElement() ?? "/"
            let request = Request(
                "GET", path, headers: [("X-Sample-User", "user-" + app.installID.sha256.prefix(2).hex)])
            switch Int.random(in: 0..<100) {
            case 0..<3: _ = try await client.send(Request("GET", path).with("X-Attest-Unavailable", "unsupported"))
            case 3..<5: _ = try await client.send(Request("GET", path).with("X-Attest-Token", "junk"))
            case 5..<8 where app.device is SimulatedIPhone:
                _ = try await app.call(Request("POST", "/payments"), .attested)
            default:
                if try await app.call(request).outcome == "token_expired" {
                    try? await app.renew(withEvidence: app.device is SimulatedBrowser)
                }
            }
            await loop.sleep(TimeSpan.milliseconds(40).jittered)
        }
    }

    private func device(_ number: Int) throws -> any SimulatedDevice {
        let version = [118, 119, 120, 120, 120][number % 5]
        guard number.isMultiple(of: 2) else {
            let android = try SimulatedAndroid(simulation)
            android.versionCode = version
            if number % 3 == 0 { android.labels.removeLast() }
            if number % 17 == 0 { android.root() }
            if number % 19 == 0 { android.recognition = "UNRECOGNIZED_VERSION" }
            return android
        }
        let iPhone = try SimulatedIPhone(simulation)
        iPhone.bundleVersion = String(version)
        iPhone.category = number % 26 == 0 ? 5 : number % 14 == 0 ? 2 : 4
        mock.with { [keyID = iPhone.keyID] in
            $0.riskMetrics[keyID] = number == 2 ? 37 : [1, 1, 1, 2, 1, 3, 2, 1, 1, 5, 1][number % 11]
        }
        return iPhone
    }
}
