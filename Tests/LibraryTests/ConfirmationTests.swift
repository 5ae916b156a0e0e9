import Store
import TestSupport
import Testing

struct ConfirmationTests {
    @Test func writesFromBeforeALossAreNotConfirmed() async throws {
        try await withStore(.redis) { one, _, _, servers in
            let count = try await one.confirmed { try await one.increment("n", limit: 9, ttl: .hours(1)) }
            #expect(count == 1)
            let failure = await #expect(throws: StoreUnavailable.self) {
                try await one.confirmed { try await servers[0].cli("flushall") }
            }
            #expect(failure?.description.contains("repeat it") == true)
        }
    }

    @Test func aNewStoreIsRefusedWhereItCouldBeLost() async throws {
        try await withStore(.redis) { one, _, _, servers in
            try await servers[0].cli("config", "set", "appendonly", "no")
            let failure = await #expect(throws: StoreUnavailable.self) { try await one.epoch() }
            #expect(failure?.description.contains("appendonly yes") == true)
        }
    }

    @Test(arguments: [Backing.sqlite, .redis]) func oneItemOfAListIsReplaced(backing: Backing) async throws {
        try await withStore(backing) { one, two, _, _ in
            _ = try await one.append([[1], [2], [2]], to: "l", ListOptions(ttl: .hours(1)))
            for old: UInt8 in [2, 9] { try await one.replace([old], with: [7], in: "l") }
            #expect(try await two.items(of: "l") == [[1], [7], [2]])
        }
    }
}
