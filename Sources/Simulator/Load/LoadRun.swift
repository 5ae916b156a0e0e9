import HTTP
import Net
import Primitives

/// Drives a fleet of simulated phones at a fixed arrival rate. It runs on one loop, and is bounded in count and time.
package final class LoadRun {
    package struct Plan: Sendable {
        package var scenario: LoadScenario = .signed
        /// Takes the place of the scenario.
        package var attack: Attack?
        package var request: Request = Request("GET", "/")
        /// Operations a second; 0 sends each as soon as a connection is free.
        package var rate: Int = 1000
        package var duration: TimeSpan = .seconds(10)
        package var warmUp: TimeSpan?
        package var installs: Int = 200
        package var connections: Int = 64
        package var origin: String?

        package init() {}
    }

    package private(set) var report: LoadReport = LoadReport()

    private let plan: Plan
    private let loop: EventLoop
    private let client: HTTPClient
    private let makeDevice: (Int) throws -> any SimulatedDevice
    /// Each connection has installs of its own, so that no install's assertions overtake one another.
    private var fleets: [[SimulatedApp]] = []
    private var next: Int = 0
    private var late: Int = 0

    package init(
        _ plan: Plan, client: HTTPClient, on loop: EventLoop, makeDevice: @escaping (Int) throws -> any SimulatedDevice
    ) {
        self.plan = plan
        self.client = client
        self.loop = loop
        self.makeDevice = makeDevice
    }

    /// Enrols the fleet, as fast as the gateway's pacing allows.
    package func prepare() async throws {
        let count = max(plan.installs, plan.connections)
        let deadline = loop.now + .minutes(30)
        fleets = try await loop.map(Array(0..<plan.connections)) { [self] lane in
            var apps: [SimulatedApp] = []
            for number in stride(from: lane, to: count, by: plan.connections) {
                let app = try newApp(number)
                while try await !attempt(until: deadline, { try await prepare(app) }) {}
                apps.append(app)
            }
            return apps
        }
    }

    private func newApp(_ number: Int) throws -> SimulatedApp {
        try plan.attack?.install(number, through: client, origin: plan.origin)
            ?? SimulatedApp(makeDevice(number), client, origin: plan.origin)
    }

    private func prepare(_ app: SimulatedApp) async throws {
        if plan.attack?.kind.enrolsForEachAttempt != true { try await plan.scenario.prepare(app) }
    }

    /// False after waiting out a `rate_limited`.
    private func attempt(until deadline: Deadline, _ work: () async throws -> Void) async throws -> Bool {
        do { try await work() } catch let refused as SimulatedApp.Refused
            where refused.description == "rate_limited" && loop.now < deadline
        {
            await loop.sleep(.seconds(min(refused.response.headers["retry-after"]?.decimal ?? 1, 60)))
            return false
        }
        return true
    }

    /// Sends traffic that is not counted, unless something unexpected comes of it. With no fixed rate, it goes on until
    /// every install has been used.
    package func warmUp() async throws {
        guard let span = plan.warmUp else { return }
        try await run(for: span, usingEveryInstall: plan.rate == 0)
        if report.unexpected.isEmpty { report = LoadReport() }
        next = 0
        late = 0
    }

    package func run(for duration: TimeSpan, usingEveryInstall: Bool = false) async throws {
        let timer = try PreciseTimer(capacity: fleets.count)
        defer { timer.stop() }
        let start = monotonicMicroseconds()
        let processorAtStart = processorMicroseconds()
        fleets = try await loop.map(fleets) { [self] apps in
            let least = usingEveryInstall ? apps.count : 0
            let turns = await drive(apps, from: start, for: duration, atLeast: least, by: timer)
            // A later run goes on with the installs that have waited longest.
            return Array(apps[(turns % apps.count)...] + apps[..<(turns % apps.count)])
        }
        let elapsed = monotonicMicroseconds() - start
        report.seconds = Double(elapsed) / 1e6
        let planned = plan.rate * duration.milliseconds / 1000
        if (processorMicroseconds() - processorAtStart) * 10 > elapsed * 9 {
            report.generatorLimit = "the generator used a whole core; run several, on other cores or machines"
        } else if plan.rate > 0, late * 20 > report.completed || report.completed < planned {
            report.generatorLimit =
                "\(late) operations left over 10 ms late and \(planned - report.completed) never; "
                + "either the gateway is saturated, or the generator needs more --connections or a core of its own"
        }
    }

    /// Gives the number of operations.
    private func drive(
        _ apps: [SimulatedApp], from start: Int, for duration: TimeSpan, atLeast least: Int, by timer: PreciseTimer
    ) async -> Int {
        let end = start + duration.milliseconds * 1000
        var turn = 0
        while true {
            let number = next
            let now = monotonicMicroseconds()
            let due = plan.rate == 0 ? now : start + number * 1_000_000 / plan.rate
            // A backlog gets one more second, so that a saturated gateway cannot prolong the run.
            guard due < end && now < end + 1_000_000 || turn < least && report.unexpected.isEmpty else { return turn }
            next += 1
            await timer.wait(until: due)
            let sent = monotonicMicroseconds()
            if sent - due > 10000 { late += 1 }
            let (outcome, isExpected) = await perform(number, as: apps[turn % apps.count])
            report.record(outcome, isExpected: isExpected, microseconds: monotonicMicroseconds() - min(due, sent))
            turn += 1
        }
    }

    private func perform(_ number: Int, as app: SimulatedApp) async -> (String, Bool) {
        do {
            let isNew = plan.attack?.kind.enrolsForEachAttempt ?? (plan.scenario == .enroll)
            let app = isNew ? try newApp(number) : app
            let result = try await performOnce(number, as: app)
            // A long run outlives its tokens, as real apps do.
            guard result.outcome == "token_expired" else { return result }
            try await app.renew()
            return try await performOnce(number, as: app)
        } catch { return ("\(error)", false) }
    }

    private func performOnce(_ number: Int, as app: SimulatedApp) async throws -> (outcome: String, isExpected: Bool) {
        guard let attack = plan.attack else {
            return try await plan.scenario.perform(number, as: app, request: plan.request)
        }
        let (outcome, result) = try await attack.attempt(number, as: app, request: plan.request)
        report.attack = (report.attack ?? LoadReport.Tally()).adding(result)
        return (outcome, result != .failed)
    }
}
