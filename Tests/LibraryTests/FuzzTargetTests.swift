import FuzzTargets
import TestSupport
import Testing

/// Keeps the targets of `scripts/fuzz` in working order.
struct FuzzTargetTests {
    @Test func everyTargetTakesItsSeedsAndSurvivesSeededDamage() throws {
        var random = Seeded(3)
        for target in try FuzzTarget.all(in: simulation) {
            var refused = 0
            for (number, seed) in target.seeds.enumerated() {
                #expect(try target.accepts(seed), "\(target.name), seed \(number)")
                for _ in 0..<25 {
                    var damaged = seed
                    let place = Int.random(in: seed.indices, using: &random)
                    if Bool.random(using: &random) {
                        damaged[place] = .random(in: 0...255, using: &random)
                    } else {
                        damaged.removeLast(seed.count - place)
                    }
                    if try !target.accepts(damaged) { refused += 1 }
                }
            }
            #expect(refused > 0, "\(target.name)")
        }
    }
}
