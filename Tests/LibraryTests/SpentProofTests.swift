import TestSupport
import Testing

@testable import Store

struct SpentProofTests {
    @Test func onSQLiteTheyOutlastAScrubAndAreSweptAsOthersCome() async throws {
        try await withStore(.sqlite) { store, _, clock, _ in
            let sqlite = try #require(store as? SQLiteStore)
            func spend(_ numbers: Range<Int>) async throws -> Set<ProofOutcome> {
                Set(
                    try await Loops.gateway[0].map(Array(numbers)) {
                        try await store.spendProof("p\($0)", in: nil, ttl: .minutes(1))
                    })
            }
            for round in 0..<6 {
                clock.advance(.minutes(1))
                #expect(try await spend(round * 2000..<round * 2000 + 2000) == [.spent])
            }
            try await store.scrub()
            #expect(try await spend(10000..<12000) == [.replayed])
            let rows = try await sqlite.perform(.read) { db, _ in
                try db.query("SELECT count(*) FROM proofs") { $0.int(0) ?? 0 }
            }
            #expect(rows[0] < 4000)
        }
    }
}
