import Abuse
import TestSupport

@testable import Server

/// Plays a fleet through the real pipeline, with real evidence. An install's every step goes to another replica.
final class PipelineRun {
    private struct Phone {
        let app: SimulatedApp
        var tokenAt: TimeSpan
        var steps = 0
    }

    static let routes = """
        - {path: /deny/**, on_signal: deny}
        - {path: /step/**, on_signal: step_up}
        - {path: /low/**, tier: low}
        """
    private static let tick = TimeSpan.milliseconds(500)

    private let fixture: GatewayFixture
    private let fleet: Fleet
    private let midnight: Timestamp
    private var card: Scorecard
    private var handlers: [LoopBound<any HTTPHandler>] = []
    private var keys: [Fleet.Device: Issuer] = [:]
    private var phones: [Int: Phone] = [:]
    private var caughtUpAt = TimeSpan.zero
    private var sweptAt = TimeSpan.zero

    init(_ fleet: Fleet, on fixture: GatewayFixture) {
        (self.fleet, self.fixture, card) = (fleet, fixture, Scorecard(fleet))
        midnight = Timestamp(seconds: (fixture.clock.now.seconds / 86400 + 1) * 86400)
    }

    private var books: [FindingBook] { fixture.runtimes.map { $0.services.abuse.findings } }

    /// Replicas catch up twice a second while there may be news, and otherwise far more seldom than real ones.
    func play() async throws -> Scorecard {
        for runtime in fixture.runtimes { handlers.append(try await runtime.handlers()[0]) }
        var lastSteps = Array(repeating: 0, count: fleet.installs.count)
        for (place, step) in fleet.steps.enumerated() { lastSteps[step.install] = place }
        var ticks: [TimeSpan] = []
        try await catchUp(at: .zero)
        for (place, step) in fleet.steps.enumerated() {
            while let tick = ticks.first, tick <= step.at { try await catchUp(at: ticks.removeFirst()) }
            let isAttack = fleet.installs[step.install].role.isAttacker
            if ticks.isEmpty, step.at - caughtUpAt >= .minutes(isAttack ? 5 : 60) { try await catchUp(at: step.at) }
            setClock(to: step.at)
            if try await perform(step) {
                let next = ticks.first ?? step.at + Self.tick
                ticks = isAttack ? [next, next + Self.tick] : ticks.isEmpty ? [next] : ticks
            }
            if lastSteps[step.install] == place { phones[step.install] = nil }
        }
        for _ in 0..<2 { try await catchUp(at: fixture.clock.now - midnight + Self.tick) }
        card.lookForMembers(in: books[0], now: fixture.clock.now)
        return card
    }

    private func setClock(to time: TimeSpan) { fixture.clock.advance(midnight + time - fixture.clock.now) }

    private func catchUp(at time: TimeSpan) async throws {
        setClock(to: time)
        for runtime in fixture.runtimes { try await runtime.catchUp() }
        caughtUpAt = time
        fixture.arrivals.removeAll()
        card.lookForAttacks(in: books, at: time, now: fixture.clock.now)
        guard time - sweptAt >= .hours(6) else { return }
        sweptAt = time
        card.lookForMembers(in: books[0], now: fixture.clock.now)
    }

    /// True if the other replicas may have something to learn of it.
    private func perform(_ step: Fleet.Step) async throws -> Bool {
        let install = fleet.installs[step.install]
        var phone = try phones[step.install] ?? Phone(app: makeApp(on: install.device), tokenAt: step.at)
        let (app, replica) = (phone.app, (step.install + phone.steps) % handlers.count)
        let client = HTTPClient(
            fixture.clients[replica].url, calling: handlers[replica],
            from: Fleet.address(in: step.network, host: step.install))
        (app.client, app.origin) = (install.device == .browser ? client.onPage() : client, client.url.description)
        if step.at - phone.tokenAt > .minutes(9) {
            try await app.renew(withEvidence: true)
            phone.tokenAt = step.at
        }
        phone.steps += 1
        phones[step.install] = phone

        var request = get("/deny/a")
        switch step.action {
        case .enrol:
            if let id = InstallID(try await app.enroll().installID) { card.note(id, of: step.install) }
            return false
        case .call: break
        case .signIn(let user): request = request.with("X-Sample-User", "user\(user)")
        case .fraud: request = request.with("X-Sample-Report", "stolen card")
        }
        let outcome = try await app.call(request).outcome
        guard outcome == "200" || outcome == "abuse_suspected" else { throw OperatorError("\(step) gave \(outcome)") }
        if outcome != "200", install.role.isHonest, card.isInSurge(step.install) { try await stepUp(app) }
        return card.note(step, isStopped: outcome != "200") || install.role.isHonest && phone.steps > 2
    }

    private func stepUp(_ app: SimulatedApp) async throws {
        let before = try await app.call(get("/step/a")).outcome
        _ = try await app.call(get("/low/a", ("X-Sample-User", app.installID), ("X-Sample-Step-Up", "60")))
        let after = try await app.call(get("/step/a")).outcome
        guard before == "step_up_required", after == "200" else {
            throw OperatorError("stepping up turned \(before) into \(after)")
        }
        card.steppedUp += 1
    }

    private func makeApp(on device: Fleet.Device) throws -> SimulatedApp {
        func android(isRemote: Bool, _ makeKey: () throws -> Issuer) throws -> SimulatedApp {
            let key = try keys[device] ?? makeKey()
            keys[device] = key
            return try fixture.android {
                ($0.attestationKey, $0.isRemotelyProvisioned, $0.tokens) = (key, isRemote, .classic)
            }
        }
        switch device {
        case .iPhone: return try fixture.iPhone()
        case .debug: return try fixture.debug()
        case .browser: return SimulatedApp(try SimulatedBrowser(simulation, clock: fixture.clock.read), fixture.client)
        case .factory: return try android(isRemote: false) { try simulation.factoryKey() }
        case .remote(_, let count):
            return try android(isRemote: true) { try fixture.remoteKey(certificatesIssued: count) }
        }
    }
}
