import Foundation
import Store
import TestSupport
import Testing

struct RedisFaultTests {
    enum Loss: CaseIterable { case flush, restart, eviction, flushOfOneShard }

    /// The replay is sent on a connection that has not yet noticed anything.
    @Test(arguments: Loss.allCases) func aLossEndsTheEpochBeforeAReplayCanPass(loss: Loss) async throws {
        try await withStore(loss == .flushOfOneShard ? .cluster : .redis) { one, two, _, servers in
            if loss == .eviction {
                _ = try await one.epoch()
                try await servers[0].cli("config", "set", "maxmemory", "100mb", "maxmemory-policy", "allkeys-random")
            }
            let epoch = try await one.epoch()
            let names = (0..<30).map(String.init)
            for name in names { #expect(try await one.spendProof(name, in: epoch.id, ttl: .hours(1)) == .spent) }
            try await one.addChallenge("c", ttl: .hours(1))
            switch loss {
            case .flush, .flushOfOneShard: try await servers.last?.cli("flushall")
            case .restart:
                try await servers[0].kill()
                try await servers[0].start()
            case .eviction:
                for size in ["1", "100mb"] { try await servers[0].cli("config", "set", "maxmemory", size) }
            }
            for name in names { #expect(try await one.spendProof(name, in: epoch.id, ttl: .hours(1)) != .spent) }
            #expect(try await !one.consumeChallenge("c"))
            #expect(try await one.epoch() != epoch)
            #expect(try await one.epoch() == two.epoch())
        }
    }

    @Test func aDroppedConnectionOrLostScriptsKeepTheEpoch() async throws {
        try await withStore(.redis) { one, _, _, servers in
            let epoch = try await one.epoch()
            #expect(try await one.increment("n", limit: 9, ttl: .hours(1)) == 1)
            try await servers[0].cli("client", "kill", "type", "normal")
            try await servers[0].cli("script", "flush")
            #expect(try await one.increment("n", limit: 9, ttl: .hours(1)) == 2)
            #expect(try await one.epoch() == epoch)
        }
    }

    @Test func aFrozenServerIsAnOutageAndRecoveryNeedsNothing() async throws {
        try await withStore(.redis) { one, _, _, servers in
            let epoch = try await one.epoch()
            servers[0].freeze(true)
            for _ in 0..<1000 {
                await #expect(throws: StoreUnavailable.self) {
                    try await one.spendProof("p", in: epoch.id, ttl: .hours(1))
                }
            }
            servers[0].freeze(false)
            try await eventually("recovery") { (try? await one.epoch()) == epoch }
            // Only the first of the thousand was ever sent.
            #expect(try await servers[0].cli("info", "commandstats").contains(/cmdstat_set:calls=3,/))
        }
    }

    /// Clients can swamp a loop, and must not bring about the outage that `on_outage: forward` excuses.
    @Test func anOverloadedLoopIsNoOutage() async throws {
        let server = try await RedisServer()
        let loop = Loops.gateway[0]
        try await loop.run {
            let store = RedisStore(RedisTarget(seeds: [server.endpoint]), on: loop) { .now }
            let epoch = try await store.epoch()
            for _ in 0..<130 { loop.spawn { usleep(10000) } }
            #expect(try await store.spendProof("p", in: epoch.id, ttl: .hours(1)) == .spent)
            var isBusy = true
            for _ in 0..<70 {
                loop.spawn {
                    while isBusy {
                        usleep(10000)
                        await Task.yield()
                    }
                }
            }
            let failure = await #expect(throws: StoreUnavailable.self) { try await store.epoch() }
            // A command that times out on such a loop is no evidence against Redis either.
            server.freeze(true)
            let missed = await #expect(throws: StoreUnavailable.self) {
                try await store.spendProof("q", in: epoch.id, ttl: .hours(1))
            }
            server.freeze(false)
            isBusy = false
            #expect(failure?.isOverload == true && missed?.isOverload == true)
            try await eventually("recovery") { (try? await store.epoch()) == epoch }
            await store.close()
        }
        try await server.kill()
    }

    @Test func aFullServerIsNoOutage() async throws {
        try await withStore(.redis) { one, _, _, servers in
            let epoch = try await one.epoch()
            try await servers[0].cli("config", "set", "maxmemory", "1")
            let failures = [
                await #expect(throws: StoreUnavailable.self) {
                    try await one.spendProof("p", in: epoch.id, ttl: .hours(1))
                },
                await #expect(throws: StoreUnavailable.self) { try await one.increment("n", limit: 9, ttl: .hours(1)) },
            ]
            #expect(failures.map(\.?.isOverload) == [true, true])
            #expect(try await one.epoch() == epoch)
        }
    }

    @Test func aSeedWithoutSlotsIsPassedOver() async throws {
        let nodes = try await RedisServer.cluster()
        let busPort = String(try freePort())
        let fresh = try await RedisServer { _ in ["--cluster-enabled", "yes", "--cluster-port", busPort] }
        let loop = Loops.gateway[0]
        try await loop.run {
            let store = RedisStore(RedisTarget(seeds: [fresh.endpoint, nodes[0].endpoint]), on: loop) { .now }
            let count = try await store.increment("n", limit: 9, ttl: .hours(1))
            #expect(count == 1)
            await store.close()
        }
        for server in nodes + [fresh] { try await server.kill() }
    }

    @Test func keysAreFollowedWhileTheirSlotMoves() async throws {
        try await withStore(.cluster) { one, _, _, servers in
            let epoch = try await one.epoch().id
            #expect(try await one.spendProof("{b}1", in: epoch, ttl: .hours(1)) == .spent)
            let from = servers[0]
            let to = servers[1]
            let slot = try await servers[0].cli("cluster", "keyslot", "b")
            let fromID = try await from.cli("cluster", "myid")
            let toID = try await to.cli("cluster", "myid")
            try await to.cli("cluster", "setslot", slot, "importing", fromID)
            try await from.cli("cluster", "setslot", slot, "migrating", toID)
            #expect(try await one.spendProof("{b}2", in: epoch, ttl: .hours(1)) == .spent)
            #expect(try await one.increment("{b}n", limit: 9, ttl: .hours(1)) == 1)
            #expect(
                try await from.cli("migrate", "127.0.0.1", String(to.endpoint.port), "attestgate:p:{b}1", "0", "5000")
                    == "OK")
            #expect(try await one.spendProof("{b}1", in: epoch, ttl: .hours(1)) == .replayed)
            for node in [to, from, servers[2]] { try await node.cli("cluster", "setslot", slot, "node", toID) }
            for name in ["{b}1", "{b}2"] {
                #expect(try await one.spendProof(name, in: epoch, ttl: .hours(1)) == .replayed)
            }
        }
    }

    @Test func aNewerFormatIsRefusedAndRiskySettingsAreNamed() async throws {
        try await withStore(.redis) { one, two, _, servers in
            _ = try await one.epoch()
            try await servers[0].cli("config", "set", "maxmemory-policy", "allkeys-lru", "maxmemory", "1gb")
            try await servers[0].cli("config", "set", "appendonly", "no")
            let warnings = try await one.warnings().joined()
            #expect(warnings.contains("noeviction") && warnings.contains("appendonly"))
            #expect(try await servers[0].cli("getset", "attestgate:format", "2") == "1")
            let error = await #expect(throws: StoreUnavailable.self) { try await two.epoch() }
            #expect(error?.description.contains("has format 2") == true)
        }
    }
}

struct SQLiteFaultTests {
    let scratch = try! Scratch()
    let clock = TestClock()
    var path: String { scratch.path + "/s.db" }

    private func open() throws -> SQLiteStore { try SQLiteStore(path: path, role: .gateway, clock: clock.read) }
    private func refusal() -> String { #expect(throws: StoreUnavailable.self) { try open() }?.description ?? "" }

    @Test func aSecondGatewayIsRefusedAndARestartEndsTheEpoch() async throws {
        let first = try open()
        #expect(refusal().contains("another attestgate is serving"))
        try await first.addChallenge("c", ttl: .hours(1))
        await first.close()
        let second = try open()
        #expect(try await !second.consumeChallenge("c") && second.knownEpoch != first.knownEpoch)
        await second.close()
    }

    @Test func aCommandWritesOnlyInItsTurn() async throws {
        let scratch = try Scratch()
        let path = scratch.path + "/s.db"
        let gateway = try SQLiteStore(path: path, role: .gateway) { .now }
        let failure = try File(sharing: path + ".lock").withWriteLock(within: .zero) {
            #expect(throws: StoreUnavailable.self) {
                try SQLiteStore(path: path, role: .tool(creating: false)) { .now }
            }
        }
        #expect(failure??.description.contains("the other program") == true)
        #expect(try await gateway.increment("n", limit: 9, ttl: .hours(1)) == 1)
        await gateway.close()
    }

    @Test func aWriteThatFailsTakesNoReadWithIt() async throws {
        let store = try open()
        let full = "CREATE TRIGGER full BEFORE INSERT ON entries BEGIN SELECT RAISE(ABORT, 'full'); END"
        let python = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])"
        try await Child(["python3", "-c", python, path, full]).end()
        let (loop, epoch) = (Loops.gateway[0], store.knownEpoch?.id)
        let outcomes = try await loop.run {
            try await loop.map(Array(0..<20)) { number -> Bool in
                guard number % 2 == 1 else {
                    return try await store.spendProof("\(number)", in: epoch, ttl: .hours(1)) == .spent
                }
                return (try? await store.increment("n", limit: 99, ttl: .hours(1))) == nil
            }
        }
        #expect(outcomes == Array(repeating: true, count: 20))
        await store.close()
    }

    @Test func aDamagedForeignOrNewerFileIsRefusedAndLeftAlone() async throws {
        let python = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])"
        for (script, expected) in [
            ("", "restore it from a backup"), ("CREATE TABLE t(x); PRAGMA application_id = 0", "another program's"),
            ("PRAGMA application_id = 1635018612; PRAGMA user_version = 2", "has format 2"),
        ] {
            if script.isEmpty {
                try scratch.write("s.db", Bytes.random(8192))
            } else {
                try await Child(["python3", "-c", python, path, script]).end()
            }
            let before = try File.read(path)
            #expect(refusal().contains(expected))
            #expect(try File.read(path) == before)
            if script.isEmpty { File.remove(path) }
        }
    }

    @Test func expiredRowsAreSweptSoTheFileStopsGrowing() async throws {
        let store = try open()
        let loop = Loops.gateway[0]
        var sizes: [Int] = []
        for _ in 0..<8 {
            try await loop.run {
                _ = try await loop.map(Array(0..<3000)) { _ in
                    try await store.spendProof(Bytes.random(16).hex, in: nil, ttl: .minutes(1))
                }
            }
            clock.advance(.minutes(2))
            let child = try Child([
                "python3", "-c",
                "import sqlite3, sys; print(sqlite3.connect(sys.argv[1]).execute('PRAGMA page_count').fetchone()[0])",
                path,
            ])
            try await child.end()
            sizes.append(Int(child.output.trimmed) ?? .max)
        }
        #expect(sizes[7] < sizes[0] * 2, "\(sizes)")
        await store.close()
    }

    @Test func anIdleInstallExpiresButARevokedOneNever() async throws {
        let store = try open()
        let idle = newInstall()
        let revoked = newInstall()
        for install in [idle, revoked] { _ = try await store.addInstall(InstallRecord(install), ttl: .days(180)) }
        _ = try await store.revokeInstall(revoked.id)
        clock.advance(.days(181))
        try await store.sweep()
        #expect(try await store.scan(.installs, prefix: "", after: nil).names == [revoked.id])
        await store.close()
    }
}
