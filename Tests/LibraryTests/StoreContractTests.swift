import Store
import TestSupport
import Testing

enum Backing: CaseIterable {
    case sqlite, redis, redisWithTLS, cluster, valkey

    /// Valkey is not one of Debian 12's packages; `scripts/test` fetches it where it can.
    static var available: [Backing] {
        allCases.filter { $0 != .valkey || environmentVariable("ATTESTGATE_VALKEY") != nil }
    }
}

/// Gives `body` two handles on one store, as two replicas have.
func withStore(
    _ backing: Backing,
    _ body: @escaping @Sendable (any Store, any Store, TestClock, [RedisServer]) async throws -> Void
) async throws {
    let scratch = try Scratch()
    let clock = TestClock()
    let loop = Loops.gateway[0]
    var servers = [RedisServer]()
    var settings = RedisTarget()
    var tls = TLSClient?.none
    switch backing {
    case .sqlite: break
    case .redis: servers = [try await RedisServer()]
    case .valkey: servers = [try await RedisServer(program: environmentVariable("ATTESTGATE_VALKEY")!)]
    case .cluster: servers = try await RedisServer.cluster()
    case .redisWithTLS:
        let certificates = try TestCertificates(in: scratch)
        let server = try certificates.identity(for: "127.0.0.1")
        let options = [
            "--tls-cert-file", server.certificatePath, "--tls-key-file", server.keyPath, "--tls-ca-cert-file",
            certificates.authorityPath,
            "--user", "gate", "on", ">secret", "~team:*", "+@all", "--user", "default", "off", "--port", "0",
            "--tls-port",
        ]
        servers = [try await RedisServer { options + [String($0)] }]
        tls = try TLSClient(
            authorityPath: certificates.authorityPath, identity: certificates.identity(for: "gateway"))
        settings.username = "gate"
        settings.password = "secret"
        settings.database = 3
        settings.keyPrefix = "team:"
    }
    settings.seeds = servers.prefix(1).map(\.endpoint)
    let started = servers
    let chosen = settings
    let security = tls
    try await loop.run {
        let stores: [any Store] = try [SQLiteStore.Role.gateway, .tool(creating: false)].map { role in
            backing == .sqlite
                ? try SQLiteStore(path: scratch.path + "/s.db", role: role, clock: clock.read)
                : RedisStore(chosen, tls: security, on: loop, clock: clock.read) as any Store
        }
        try await run {
            try await body(stores[0], stores[1], clock, started)
        } finally: {
            for store in stores { await store.close() }
        }
    }
}

func newInstall(_ id: String = Bytes.random(32).base64URL) -> Install {
    Install(id: id, app: "shop", platform: "apple", at: Timestamp(seconds: 5))
}

/// One suite for every store. Each backing is started once, and meets every clause.
struct StoreContractTests {
    @Test(arguments: Backing.available) func meetsTheContract(backing: Backing) async throws {
        try await withStore(backing) { one, two, clock, _ in
            let contract = Contract(one: one, two: two, replica: backing == .sqlite ? one : two, clock: clock)
            for clause in [
                contract.challenges, contract.proofs, contract.redemptions, contract.counters, contract.installs,
                contract.values,
                contract.rates, contract.severalRates, contract.tablesOfRates, contract.queue, contract.lists,
                contract.liftedRevocations, contract.feeds,
            ] {
                // One that throws must not hide the others.
                do { try await clause() } catch { Issue.record(error) }
            }
        }
    }
}

private struct Contract {
    let one: any Store
    let two: any Store
    /// Another gateway, where there can be one.
    let replica: any Store
    let clock: TestClock
    let day = TimeSpan.days(1)

    private func race<Value>(_ count: Int = 16, _ step: @escaping (any Store, Int) async throws -> Value) async throws
        -> [Value]
    {
        try await Loops.gateway[0].map(Array(0..<count)) { try await step($0 % 2 == 0 ? one : two, $0) }
    }

    func challenges() async throws {
        #expect(try await one.epoch() == two.epoch())
        for name in ["once", "late"] { try await one.addChallenge(name, ttl: .minutes(2)) }
        #expect(try await race { store, _ in try await store.consumeChallenge("once") }.count { $0 } == 1)
        clock.advance(.minutes(2))
        #expect(try await [two.consumeChallenge("late"), two.consumeChallenge("never")] == [false, false])
    }

    func proofs() async throws {
        let epoch = try await one.epoch().id
        #expect(
            try await race { _, n in try await [one, replica][n % 2].spendProof("p", in: epoch, ttl: day) }.count {
                $0 == .spent
            }
                == 1)
        #expect(
            try await [one.spendProof("p", in: nil, ttl: day), one.spendProof("q", in: "older", ttl: day)] == [
                .replayed, .epochEnded,
            ])
    }

    /// No step is taken after one that fails.
    func redemptions() async throws {
        let epoch = try await one.epoch().id
        let (twice, other) = (RateDraw("twice", count: 2, period: day), RateDraw("other", count: 9, period: day))
        func redeem(_ proof: String, _ challenge: String, _ draws: [RateDraw] = []) async throws -> Redemption {
            try await replica.redeem(proof: proof, in: epoch, ttl: day, challenge: challenge, drawing: draws)
        }
        #expect(try await one.addChallenge("a", ttl: day, drawing: [other, twice]) == nil)
        for name in ["b", "raced"] { try await one.addChallenge(name, ttl: day) }
        #expect(try await redeem("first", "a", [twice]) == .challenge(wasLive: true))
        #expect(try await one.addChallenge("refused", ttl: day, drawing: [other, twice]) == [.zero, .hours(12)])
        #expect(try await redeem("second", "b", [twice]) == .limited([.hours(12)]))
        #expect(try await redeem("first", "b") == .proof(.replayed))
        #expect(try await one.spendProof("first", in: nil, ttl: day) == .replayed)
        #expect(try await redeem("second", "b", [other]) == .challenge(wasLive: true))
        for name in ["a", "refused"] { #expect(try await redeem("for " + name, name) == .challenge(wasLive: false)) }
        #expect(
            try await one.redeem(proof: "old", in: "older", ttl: day, challenge: "c", drawing: [])
                == .proof(.epochEnded))
        let raced = try await race { _, n in
            try await [one, replica][n % 2].redeem(proof: "raced", in: epoch, ttl: day, challenge: "raced", drawing: [])
        }
        #expect(raced.filter { $0 != .proof(.replayed) } == [.challenge(wasLive: true)])
    }

    func counters() async throws {
        var random = Seeded(5)
        #expect(try await one.advanceCounter(of: "nobody", to: 1, window: 0, ttl: day) == .unknownInstall)
        for (window, base) in [(0, 0), (1, 0), (8, 0), (8, UInt32.max - 100)] {
            let install = newInstall()
            _ = try await one.addInstall(InstallRecord(install, counter: base), ttl: day)
            // In turn, against a model.
            var seen: Set<UInt32> = [base]
            var faults: Int = 0
            for step in 0..<120 {
                let value = base + UInt32(max(0, step / 3 + Int.random(in: -9...3, using: &random)))
                let isFresh = !seen.contains(value) && Int(value) > Int(seen.max()!) - window
                #expect(
                    try await two.advanceCounter(of: install.id, to: value, window: window, ttl: day)
                        == (isFresh ? .advanced : .stale(highest: seen.max()!)))
                if isFresh { seen.insert(value) } else { faults += 1 }
            }
            #expect(try await one.install(install.id)?.counterFaults == faults)
            // All at once: no interleaving accepts a value twice.
            let values = (0..<200).map { _ in base + UInt32.random(in: 60...100, using: &random) }
            let outcomes = try await race(200) {
                try await $0.advanceCounter(of: install.id, to: values[$1], window: window, ttl: day)
            }
            let accepted = zip(values, outcomes).filter { $1 == .advanced }.map(\.0)
            #expect(accepted.count == Set(accepted).count && accepted.max() == values.max())
        }
    }

    func installs() async throws {
        var install = newInstall()
        install.attestKey = simulation.sessionKey.p256
        install.serials = ["1", "ab"]
        install.facts = ["device": ["A", "B"]]
        install.users = [.init(id: "é\"", lastSeen: clock.now)]
        install.stepUpUntil = clock.now
        #expect(try await one.addInstall(InstallRecord(install, counter: 9), ttl: day))
        #expect(try await two.install(install.id)?.install == install)
        _ = try await race { store, number in
            try await store.modifyInstall(install.id) { $0.serials.append(String(number)) }
        }
        #expect(try await [one.revokeInstall(install.id), one.revokeInstall("nobody")] == [true, false])
        #expect(try await !two.addInstall(InstallRecord(newInstall(install.id), counter: 3), ttl: day))
        let kept = try #require(try await two.install(install.id))
        #expect(kept.counter == 9 && kept.revokedAt == clock.now && kept.install.serials.count == 18)

        let first = try await two.revocations(after: nil)
        #expect(try await [one.deleteInstall(install.id), one.deleteInstall(install.id)] == [true, false])
        let second = try await two.revocations(after: first.cursor)
        #expect(
            (first.entries + second.entries).map { "\($0.subject) \($0.isDeletion)" } == [
                "\(install.id) false", "\(install.id) true",
            ])
        #expect(try await two.install(install.id) == nil)

        let ids = try await race(1200) { store, _ in
            let install = newInstall()
            _ = try await store.addInstall(InstallRecord(install), ttl: day)
            return install.id
        }
        var found: Set<String> = []
        var cursor: String? = nil
        repeat {
            let page = try await one.scan(.installs, prefix: "", after: cursor)
            found = found.union(page.names)
            cursor = page.cursor
        } while cursor != nil
        #expect(found.isSuperset(of: ids) && found.count == ids.count + 4)
    }

    func values() async throws {
        #expect(
            try await race { store, _ in try await store.compareAndSwap("job", from: nil, to: [1], ttl: day) }.count {
                $0
            }
                == 1)
        _ = try await race { store, _ in try await store.modifyValue("list", ttl: day) { ($0 ?? []) + [0] } }
        #expect(try await one.value("list") == Bytes(repeating: 0, count: 16))
        try await one.modifyValue("list", ttl: day) { _ in nil }
        #expect(try await two.value("list") == nil)
        #expect(
            try await race { store, _ in try await store.increment("n", limit: 5, ttl: day) }.compactMap { $0 }.sorted()
                == [1, 2, 3, 4, 5])
    }

    func rates() async throws {
        #expect(
            try await race { store, _ in try await store.rateLimit("r", count: 3, period: .minutes(1)) }.count {
                $0 == nil
            }
                == 3)
        clock.advance(.seconds(19))
        #expect(try await two.rateLimit("r", count: 3, period: .minutes(1)) == .seconds(1))
        clock.advance(.seconds(1))
        #expect(
            try await [
                one.rateLimit("r", count: 3, period: .minutes(1)), two.rateLimit("r", count: 3, period: .minutes(1)),
            ] == [
                nil, .seconds(20),
            ])
    }

    func feeds() async throws {
        let first = try await one.exchange([[1], [2]], with: .signals, after: 0)
        #expect(first.items.map(\.bytes) == [[1], [2]] && first.isLast)
        let end = first.items[1].position
        let many = (0..<Feed.pageSize).map { Bytes(bigEndian: UInt64($0), count: 2) }
        #expect(try await two.exchange(many, with: .signals, after: end).items.map(\.bytes) == many)
        let page = try await one.exchange([], with: .signals, after: first.items[0].position)
        #expect(page.items.map(\.bytes) == [[2]] + many.dropLast() && !page.isLast)
        #expect(try await one.exchange([], with: .activity, after: 0).items.isEmpty)
        // A reader who is past the end, as after a loss, goes on from the end.
        let lost = try await two.exchange([[3]], with: .signals, after: end << 1)
        #expect(lost.items.map(\.bytes) == [[3]] && lost.start > end && lost.start < lost.items[0].position)
    }

    func severalRates() async throws {
        let narrow = RateDraw("narrow", count: 2, period: .hours(1))
        let wide = RateDraw("wide", member: "m", count: 4, period: .hours(1))
        let admitted = try await race { store, _ in try await store.draw([wide, narrow]) }.count { $0 == nil }
        // On a Cluster, draws that race may all give way.
        #expect(admitted <= 2)
        for _ in admitted..<2 { #expect(try await one.draw([wide, narrow]) == nil) }
        #expect(try await two.draw([wide, narrow]) == [.zero, .minutes(30)])
        let rest = RateDraw("wide", member: "m", count: 4, period: .hours(1), times: 2)
        #expect(try await [one.draw([rest]), one.draw([wide])] == [nil, [.minutes(15)]])
        try await two.refund([wide, narrow])
        #expect(try await [one.draw([wide, narrow]), one.draw([narrow])] == [nil, [.minutes(30)]])
        #expect(try await one.rateLimit("narrow", count: 2, period: .hours(1)) == .minutes(30))
    }

    func tablesOfRates() async throws {
        func draw(_ member: String, times: Int = 1) async throws -> Bool {
            try await one.draw([RateDraw("table", member: member, count: 3, period: day, times: times)]) == nil
        }
        #expect(try await draw("victim", times: 3))
        for number in 0..<RateDraw.maximumMembers + 20 {
            clock.advance(.milliseconds(1))
            #expect(try await draw("invented\(number)"))
        }
        // The flood has reset nobody who outweighs it, and has made room by forgetting its own oldest.
        #expect(
            try await [draw("victim"), draw("invented21", times: 3), draw("invented20", times: 3)] == [
                false, false, true,
            ])
    }

    func lists() async throws {
        let terms = ListOptions(ttl: day, capacity: 20, isDurable: true)
        #expect(try await race { try await $0.append([[UInt8($1), 0]], to: "l", terms) }.sorted() == Array(1...16))
        let items = try await two.items(of: "l")
        #expect(try await two.items(of: "l", last: 3, skipping: 2) == Array(items[11..<14]))
        #expect(try await [two.items(of: "l", last: 3, skipping: 16), two.items(of: "none")] == [[], []])
        let replaced = try await race { store, _ in
            try await store.replaceFirst(5, of: "l", startingWith: items[0], with: [99])
        }
        #expect(try await one.items(of: "l") == [[99]] + items[5...] && replaced.count { $0 } == 1)
        #expect(try await !one.replaceFirst(13, of: "l", startingWith: [99], with: []))
        #expect(try await one.append((100..<110).map { [$0] }, to: "l", terms) == 20)
        #expect(try await one.items(of: "l") == items[6...] + (100..<110).map { [$0] })
    }

    func liftedRevocations() async throws {
        let id = "lifted".sha256.base64URL
        let cursor = try await one.revocations(after: nil).cursor
        #expect(try await !one.unrevokeInstall(id, ttl: day))
        _ = try await one.addInstall(InstallRecord(newInstall(id)), ttl: day)
        #expect(try await [one.revokeInstall(id), two.unrevokeInstall(id, ttl: day)] == [true, true])
        #expect(try await one.install(id).map { $0.revokedAt == nil } == true)
        try await one.announce(.banned, of: id)
        let entries = try await two.revocations(after: cursor).entries
        #expect(
            entries.map(\.kind) == [.revoked, .restored, .banned] && entries.allSatisfy { $0.subject == id }
        )
    }

    func queue() async throws {
        try await one.schedule("mark", at: clock.now - day, in: .deviceMarks)
        for (id, delay) in [("a", 0), ("b", 60), ("c", 0)] {
            try await one.schedule(id, at: clock.now + .seconds(delay), in: .receipts)
        }
        try await one.schedule("c", at: nil, in: .receipts)
        #expect(
            try await race { store, _ in try await store.leaseDue(for: .minutes(5), in: .receipts) }.compactMap { $0 }
                == ["a"])
        clock.advance(.minutes(5))
        #expect(
            try await [
                one.leaseDue(for: day, in: .receipts), two.leaseDue(for: day, in: .receipts),
                two.leaseDue(for: day, in: .receipts),
            ] == ["b", "a", nil])
        #expect(try await two.leaseDue(for: day, in: .deviceMarks) == "mark")
    }
}
