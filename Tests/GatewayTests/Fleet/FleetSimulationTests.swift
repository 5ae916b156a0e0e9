import TestSupport
import Testing

/// Signals must stop nine in ten of each attack's requests, find it within a minute, and refuse fewer than one honest
/// install in a thousand. `scripts/simulate-abuse` chooses the size and the seed.
struct FleetSimulationTests {
    private static let installs = environmentVariable("ATTESTGATE_FLEET_INSTALLS").flatMap { Int($0) }
    private static let seed = environmentVariable("ATTESTGATE_FLEET_SEED").flatMap { UInt64($0) }

    private func judge(_ card: Scorecard, _ title: String) {
        let (shape, misses) = (card.fleet.shape, card.misses)
        if Self.installs != nil || !misses.isEmpty { print("\n\(title), \(shape)\n\(card.table)") }
        #expect(misses == [])
    }

    private func play(on store: StoreKind, replicas: Int, installs: Int, seed: UInt64) async throws {
        let fleet = Fleet(Fleet.Shape(installs: Self.installs ?? installs, seed: Self.seed ?? seed))
        try await withPipeline {
            ($0.routes, $0.store, $0.top, $0.web) = (PipelineRun.routes, store, "log: {access: none}", [])
        } test: { fixture in
            for _ in 1..<replicas { try await fixture.addGateway() }
            // On a gateway's own thread, most steps need wake no other.
            let card = try await Loops.gateway[0].run { try await PipelineRun(fleet, on: fixture).play() }
            judge(card, "\(store), replicas: \(replicas)")
            let listed = try await fixture.findings(replica: replicas - 1).compactMap { $0["signal"].string }
            #expect(Set(listed) == Set(Signal.allCases.map(\.rawValue)))
        }
    }

    @Test func onRedis() async throws { try await play(on: .redis, replicas: 3, installs: 400, seed: 11) }
    @Test func onSQLite() async throws { try await play(on: .sqlite, replicas: 1, installs: 150, seed: 12) }

    @Test(arguments: [(false, false), (true, false), (false, true)])
    func onTheLedger(comesInBursts: Bool, attacksComeInWaves: Bool) throws {
        var shape = Fleet.Shape(installs: Self.installs ?? 2000, seed: Self.seed ?? 13)
        (shape.comesInBursts, shape.attacksComeInWaves) = (comesInBursts, attacksComeInWaves)
        judge(try LedgerRun().play(Fleet(shape)), "ledger")
    }
}
