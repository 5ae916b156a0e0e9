import TestSupport
import Testing

/// Enforces what `impact` and `explain` passed, and counts the phones that are then really shut out.
struct AllClearTests {
    private struct Trial {
        var isPassed: Bool = false
        /// The worst route's, in percent.
        var lockedOut: Double = 0
        var limit: Double = 0
    }

    private static let paths = ["/r0", "/r1"]

    private func routes(_ random: inout Seeded) -> String {
        Self.paths.map { path in
            let demands = [
                "proof: none", "tier: low", "tier: low", "tier: low, proof: token", "tier: low, proof: attested",
                "tier: low, max_attestation_age: 1m", "tier: standard", "proof: attested, step_up: true",
                "tier: strong",
            ]
            return "- {path: \(path), mode: observe, \(demands.randomElement(using: &random)!)}"
        }.joined(separator: "\n")
    }

    private func phone(_ fixture: GatewayFixture, _ random: inout Seeded) throws -> SimulatedApp {
        switch Int.random(in: 0..<16, using: &random) {
        case 0, 1: try fixture.android { $0.tokens = .none }
        case 2: try fixture.android { $0.sendsChain = false }
        case 3: try fixture.android { ($0.tokens, $0.sendsChain) = (.none, false) }
        case 4: try fixture.iPhone { $0.defect = .resigned }
        case 5: try fixture.android { $0.root() }
        case 6: try fixture.iPhone { $0.bundleVersion = "90" }
        case 7..<12: try fixture.android()
        default: try fixture.iPhone()
        }
    }

    /// Does what a client library does about each refusal, as far as this phone can.
    private func getsIn(_ app: SimulatedApp, at path: String) async throws -> Bool {
        let hasEvidence = app.device.evidenceMember != nil
        var outcome = try await app.call(get(path)).outcome
        if outcome == "attestation_stale", hasEvidence, (try? await app.renew(withEvidence: true)) != nil {
            outcome = try await app.call(get(path)).outcome
        }
        if outcome == "evidence_required", hasEvidence { outcome = try await app.call(get(path), .attested).outcome }
        return outcome == "200"
    }

    private func trial(seed: UInt64) async throws -> Trial {
        var random = Seeded(seed)
        var trial = Trial(limit: [1, 20, 35, 50].randomElement(using: &random)!)
        try await withPipeline {
            $0.routes = routes(&random)
        } test: { fixture in
            let hasCandidate = seed.isMultiple(of: 2)
            var next = fixture.setup
            if hasCandidate {
                switch Int.random(in: 0..<5, using: &random) {
                case 0: next.edit = { $0.replacing(Simulation.appID, with: Simulation.appID + "x") }
                case 1: next.apple = ["min_version: 100"]
                default: next.routes = routes(&random)
                }
                try await fixture.reload(candidate: next)
            }
            let fleet = try (0..<6).map { _ in try phone(fixture, &random) }
            for app in fleet { _ = try? await app.enroll() }
            fixture.clock.advance(.minutes(2))
            for app in fleet {
                for path in Self.paths { _ = try await app.call(get(path), app.token.isEmpty ? .none : .signed) }
            }
            let gate = try await fixture.gate(ofCandidate: hasCandidate)
            trial.isPassed = gate.breaches(maxInstalls: trial.limit, maxOthers: nil).isEmpty

            next.routes = next.routes.replacing("observe", with: "enforce")
            try await fixture.reload { $0 = next }
            // In time every phone renews with the evidence that it has.
            for app in fleet where (try? await app.renew(withEvidence: true)) == nil { app.token = "" }
            fixture.clock.advance(.minutes(2))
            for path in Self.paths {
                var refused = 0
                for app in fleet {
                    let isPromised = try await fixture.explanation(of: app, at: path) == "200"
                    guard try await !getsIn(app, at: path) else { continue }
                    #expect(!isPromised, "seed \(seed): explain passed a phone on \(path)\n\(next.routes)")
                    refused += 1
                }
                trial.lockedOut = max(trial.lockedOut, 100 * Double(refused) / Double(fleet.count))
            }
        }
        return trial
    }

    @Test func whatWasPassedLocksOutNoMoreThanTheLimit() async throws {
        var trials: [Trial] = []
        for seed in 1...48 as ClosedRange<UInt64> {
            let trial = try await trial(seed: seed)
            #expect(!trial.isPassed || trial.lockedOut <= trial.limit, "seed \(seed): \(trial)")
            trials.append(trial)
        }
        // Neither a gate that is always shut, nor fleets that nothing could harm.
        let (passed, harmed) = (trials.filter(\.isPassed), trials.count { $0.lockedOut > $0.limit })
        #expect(passed.count >= 12 && passed.count { $0.lockedOut > 0 } >= 6 && harmed >= 12)
    }
}
