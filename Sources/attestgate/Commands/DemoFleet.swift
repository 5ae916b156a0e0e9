import HTTP
import Net
import Primitives
import Simulator
import Synchronization

/// The demo's time. It may start in the past, and catch up.
final class DemoClock: Sendable {
    private let lag: Mutex<TimeSpan>

    init(behindBy lag: TimeSpan) { self.lag = Mutex(lag) }

    var now: Timestamp { Timestamp.now - lag.withLock { $0 } }
    var wall: WallClock { { self.now } }

    func catchUp(toWithin span: TimeSpan) { lag.withLock { $0 = min($0, span) } }
}

/// A mixed fleet that gives the console something to show.
struct DemoFleet {
    /// A surge is measured against two days before the last one.
    static let history: TimeSpan = .days(3)

    private static let models: [(maker: String, name: String)] = [
        ("Samsung", "SM-A546B"), ("Google", "Pixel 8"), ("Xiaomi", "2201117TY"), ("Samsung", "SM-S911B"),
        ("Motorola", "moto g54"), ("OnePlus", "CPH2449"),
    ]

    private let simulation: Simulation
    private let client: HTTPClient
    private let mock: MockVendors
    private let clock: DemoClock
    private let loop: EventLoop
    /// One for each model, the most popular first.
    private let factoryKeys: [Issuer]
    private let leak: Attack

    init(_ simulation: Simulation, client: HTTPClient, mock: MockVendors, clock: DemoClock, on loop: EventLoop) throws {
        self.simulation = simulation
        self.client = client
        self.mock = mock
        self.clock = clock
        self.loop = loop
        factoryKeys = try [simulation.teeBatch] + Self.models.dropFirst().map { _ in try simulation.factoryKey() }
        leak = try Attack(.leakedKey, in: simulation, clock: clock.wall)
    }

    /// Enrols the last days' phones. In the last two hours, a factory key that few of them have is used for sign-ups.
    func liveThroughHistory() async throws {
        try await browser().enroll()
        let signUp = Request("POST", "/signup")
        var number = 0
        for minutes in stride(from: Self.history.seconds / 60, to: 0, by: -4) {
            clock.catchUp(toWithin: .minutes(minutes))
            // Busiest in the afternoon. The earlier days are only there to be compared with, so they are thinner.
            let hoursFromPeak = abs((clock.now.seconds / 3600 + 21) % 24 - 12)
            if Int.random(in: 0..<(minutes > 1440 ? 26 : 12)) < 14 - hoursFromPeak {
                number += 1
                let app = try await self.app(number).enroll()
                if minutes <= 1440 { _ = try await app.call(signUp.with("X-Sample-User", "user-\(number)")) }
            }
            for attempt in 0..<(minutes > 120 ? 0 : Int.random(in: 2...3 + (120 - minutes) / 30)) {
                let number = minutes * 10 + attempt
                _ = try await leak.attempt(number, as: leak.install(number, through: client), request: signUp)
            }
        }
        clock.catchUp(toWithin: .zero)
    }

    func run(for duration: TimeSpan) async throws {
        var apps: [SimulatedApp] = []
        for number in 0..<60 { apps.append(try await app(number).enroll()) }
        for _ in 0..<6 { apps.append(try await browser().enroll()) }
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

    private func browser() throws -> SimulatedApp {
        SimulatedApp(
            try SimulatedBrowser(simulation, clock: clock.wall),
            client.onPage().forwarding(for: "198.19.\(Int.random(in: 0..<256)).1"))
    }

    /// A third are behind a few carriers.
    private func app(_ number: Int) throws -> SimulatedApp {
        let network = Int.random(in: 0..<3) == 0 ? "18.\(Self.skewed(below: 5))" : "19.\(Int.random(in: 0..<256))"
        return SimulatedApp(try device(number), client.forwarding(for: "198.\(network).\(1 + number % 250)"))
    }

    private static func skewed(below limit: Int) -> Int { min(.random(in: 0..<limit), .random(in: 0..<limit)) }

    private func device(_ number: Int) throws -> any SimulatedDevice {
        let version = [118, 119, 120, 120, 120][number % 5]
        guard number.isMultiple(of: 4) else {
            let android = try SimulatedAndroid(simulation, clock: clock.wall)
            let model = Self.skewed(below: Self.models.count)
            (android.manufacturer, android.model) = (Self.models[model].maker, Self.models[model].name)
            android.attestationKey = factoryKeys[model]
            if number % 30 == 1 {
                (android.manufacturer, android.model, android.attestationKey) = ("Google", "Pixel 7", leak.key)
            }
            android.versionCode = version
            if number % 3 == 0 { android.labels.removeLast() }
            if number % 17 == 0 { android.root() }
            if number % 19 == 0 { android.recognition = "UNRECOGNIZED_VERSION" }
            return android
        }
        let iPhone = try SimulatedIPhone(simulation, clock: clock.wall)
        iPhone.bundleVersion = String(version)
        iPhone.category = number % 52 == 0 ? 5 : number % 28 == 0 ? 2 : 4
        mock.with { [keyID = iPhone.keyID] in
            $0.riskMetrics[keyID] = number == 4 ? 37 : [1, 1, 1, 2, 1, 3, 2, 1, 1, 5, 1][number % 11]
        }
        return iPhone
    }
}
