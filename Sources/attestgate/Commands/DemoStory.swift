import Gateway
import HTTP
import Net
import Policy
import Primitives
import Simulator

/// Honest clients and six attacks, each held against the outcome that it should meet.
struct DemoStory {
    private static let signUps: Int = 50
    /// How many installs a phone's key may enrol in a day with no signal.
    private static let unsuspected: Int = SignalSettings().sharedKey.count

    let simulation: Simulation
    let client: HTTPClient
    /// Speaks to the admin API as an admin.
    let admin: HTTPClient
    /// Counts the requests that reach the API.
    let arrivals: ConcurrencyLimit

    func tell() async throws -> Bool {
        let order = Request("POST", "/orders", body: "{\"item\":7,\"price\":499}".bytes)
        let iPhone = SimulatedApp(try SimulatedIPhone(simulation), client)
        let android = SimulatedApp(try SimulatedAndroid(simulation), client)
        var captured = order
        var results: [Bool] = []
        let before = arrivals.used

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
        results += try await abuse(ordering: order)
        // The honest clients', and the fake sign-ups before the signal.
        let isRight = !results.contains(false) && arrivals.used - before == 3 + Self.unsuspected
        say(
            "\nThe API got 3 honest requests, and \(arrivals.used - before - 3) of \(Self.signUps) fake sign-ups. "
                + (isRight ? "Every outcome is right." : "AN OUTCOME IS WRONG."))
        return isRight
    }

    /// An attack whose evidence is genuine is found, and its key blocked.
    private func abuse(ordering order: Request) async throws -> [Bool] {
        let attack = try Attack(.remoteKey, in: simulation)
        let installs = try (0..<Self.signUps).map { try attack.install($0, through: client) }
        let signUp = Request("POST", "/signup")
        let isFound = await step(
            "One genuine phone signs up from \(Self.signUps) installs", expecting: "abuse_suspected"
        ) {
            for (number, app) in installs.dropLast().enumerated() {
                _ = try await attack.attempt(number, as: app, request: signUp)
            }
            return try await installs[Self.signUps - 1].enroll().call(signUp)
        }
        let isStopped = await step("Its finding's key is blocked; its first install orders", expecting: "blocked") {
            let path = "/api/installs/" + installs[0].installID
            let id = try await admin.send(Request("GET", path)).json["findings"].array?.first?["id"].string ?? ""
            var block = try await admin.send(Request("GET", "/api/findings/" + id)).json["link"]
            block["reason"] = "fake sign-ups".json
            _ = try await admin.send(Request(post: "/api/blocks", block))
            return try await installs[0].call(order)
        }
        return [isFound, isStopped]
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
