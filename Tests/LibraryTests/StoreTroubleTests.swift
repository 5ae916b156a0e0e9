import Foundation
import Store
import Synchronization
import TestSupport
import Testing

/// Stands before a real Redis, and delays or rewrites its answers.
private final class RedisFront: Sendable {
    let endpoint: HostPort
    let target = Mutex<HostPort?>(nil)
    let rewrite = Mutex<@Sendable (String) -> String>({ $0 })
    private let acceptor = Mutex<LoopBound<Acceptor>?>(nil)

    init(of server: RedisServer? = nil, delay: TimeSpan = .zero) async throws {
        let listener = try Listener(.anyLoopbackPort)
        let loop = Loops.peers
        endpoint = listener.endpoint
        target.withLock { $0 = server?.endpoint }
        let made = try await loop.run { [self] in
            let acceptor = Acceptor(listener, on: loop) { [self] socket in
                loop.spawn { await self.carry(Connection(socket, on: loop), delay: delay) }
            }
            return LoopBound(acceptor, on: loop)
        }
        acceptor.withLock { $0 = made }
    }

    func close() async { try? await acceptor.withLock { $0.take() }?.use { $0.close() } }

    private func carry(_ client: Connection, delay: TimeSpan) async {
        let loop = client.loop
        defer { client.close() }
        guard let redis = try? await Connection.open(target.withLock { $0! }, on: loop, until: .never) else { return }
        loop.spawn {
            repeat {
                redis.output.add(bytes: client.input)
                client.input = []
                redis.send()
            } while (try? await client.receive(until: .never)) != nil
            redis.close()
        }
        while (try? await redis.receive(until: .never)) != nil {
            let answer = rewrite.withLock { $0 }(redis.input.text)
            redis.input = []
            if delay > .zero { await loop.sleep(delay) }
            client.output.add(text: answer)
            client.send()
            if !redis.input.isEmpty { loop.spawn { redis.interrupt() } }
        }
    }
}

private func withRedis(_ target: RedisTarget, _ body: @escaping @Sendable (RedisStore) async throws -> Void)
    async throws
{
    let loop = Loops.gateway[0]
    try await loop.run {
        let store = RedisStore(target, on: loop) { .now }
        try await run {
            try await body(store)
        } finally: {
            await store.close()
        }
    }
}

private func withFront(
    isDurable: Bool = false, _ body: @escaping @Sendable (RedisStore, RedisFront) async throws -> Void
) async throws {
    let server = try await RedisServer()
    let front = try await RedisFront(of: server)
    var target = RedisTarget(seeds: [front.endpoint])
    target.isDurable = isDurable
    try await withRedis(target) { try await body($0, front) }
    await front.close()
    try await server.kill()
}

/// Primaries that are known by their fronts. The first wins any dispute over a slot.
private func frontedCluster(of count: Int, delay: TimeSpan = .zero) async throws -> ([RedisFront], [RedisServer]) {
    let share = (16383 + count) / count
    var fronts: [RedisFront] = []
    var nodes: [RedisServer] = []
    var busPorts: [String] = []
    for index in 0..<count {
        let front = try await RedisFront(delay: delay)
        busPorts.append(String(try freePort()))
        let node = try await RedisServer { _ in
            [
                "--cluster-enabled", "yes", "--cluster-port", busPorts[index], "--cluster-announce-port",
                String(front.endpoint.port), "--cluster-announce-bus-port", busPorts[index],
            ]
        }
        front.target.withLock { $0 = node.endpoint }
        try await node.cli(
            "cluster", "addslotsrange", String(index * share), String(min(index * share + share - 1, 16383)))
        try await node.cli("cluster", "set-config-epoch", String(count - index))
        for (other, port) in zip(nodes, busPorts) {
            try await node.cli("cluster", "meet", "127.0.0.1", String(other.endpoint.port), port)
        }
        fronts.append(front)
        nodes.append(node)
    }
    for node in nodes {
        try await eventually("the Cluster to form") {
            try await node.cli("cluster", "info").contains("cluster_state:ok")
        }
    }
    return (fronts, nodes)
}

struct StoreWaitTests {
    let hour = TimeSpan.hours(1)

    @Test func aFaultIsRefusedOnceItIsAsOldAsTheWait() async throws {
        let server = try await RedisServer()
        var target = RedisTarget(seeds: [server.endpoint])
        target.wait = .milliseconds(300)
        try await withRedis(target) { store in
            _ = try await store.epoch()
            try await server.kill()
            for _ in 0..<1000 {
                let failure = await #expect(throws: StoreUnavailable.self) { try await store.value("v") }
                #expect(failure?.age ?? .zero >= .milliseconds(300) && failure?.isOverload == false)
            }
        }
    }

    /// A command that waited out a stall is as far behind.
    @Test(arguments: [nil, "member"]) func aClockThatIsBehindGetsItsPartOfARate(member: String?) async throws {
        let server = try await RedisServer()
        let (loop, start) = (Loops.gateway[0], Timestamp.now)
        let admitted = try await loop.run {
            let stores = [start + .seconds(15), start].map { time in
                RedisStore(RedisTarget(seeds: [server.endpoint]), on: loop) { time }
            }
            let draw = RateDraw("r", member: member, count: 6, period: .seconds(10))
            var admitted: [Bool] = []
            for turn in 0..<9 {
                admitted.append(try await stores[turn % 2].draw([draw]) == nil)
                if turn == 2 { try await stores[1].refund([draw]) }
            }
            for store in stores { await store.close() }
            return admitted
        }
        #expect(admitted == Array(repeating: true, count: 7) + [false, false])
        try await server.kill()
    }

    @Test func anOutageIsNotTakenForADamagedInstall() async throws {
        let server = try await RedisServer()
        var target = RedisTarget(seeds: [server.endpoint])
        target.wait = .milliseconds(300)
        try await withRedis(target) { store in
            for field in ["d", "c"] {
                _ = try await store.addInstall(InstallRecord(newInstall(field)), ttl: hour)
                #expect(try await store.readableInstall(field) != nil)
                _ = try await server.cli("HSET", "attestgate:i:" + field, field, "junk")
                await #expect(throws: StoreUnavailable.self) { try await store.install(field) }
                #expect(try await store.readableInstall(field) == nil)
            }
            try await server.kill()
            await #expect(throws: StoreUnavailable.self) { try await store.readableInstall("i") }
        }
    }

    /// Redis 6.2 words it so when a script writes on a primary that has just become a replica.
    @Test func aScriptThatFoundItsNodeReadOnlyIsSentAgain() async throws {
        try await withFront { store, front in
            _ = try await store.compareAndSwap("v", from: nil, to: [1], ttl: hour)
            let refused = Collected<String>()
            front.rewrite.withLock {
                $0 = { text in
                    guard refused.items.isEmpty, text == ":0\r\n" else { return text }
                    refused.add(text)
                    return "-ERR Error running script (call to f_1): @user_script:3: -READONLY You can't write\r\n"
                }
            }
            let isSwapped = try await store.compareAndSwap("v", from: nil, to: [2], ttl: hour)
            #expect(!isSwapped && refused.items.count == 1)
        }
    }

    @Test func aCommandThatMayHaveRunGivesNoVerdict() async throws {
        try await withFront { store, front in
            let epoch = try await store.epoch().id
            func loseNextAnswer() {
                let answers = Collected<String>()
                front.rewrite.withLock {
                    $0 = { text in
                        answers.add(text)
                        return answers.items.count == 1 ? "?\r\n" : text
                    }
                }
            }
            _ = try await store.addInstall(InstallRecord(newInstall("i")), ttl: hour)
            let calls: [(String) async throws -> Any?] = [
                { try await store.spendProof($0, in: epoch, ttl: hour) },
                { try await store.addChallenge($0, ttl: hour) },
                { try await store.consumeChallenge($0) }, { try await store.rateLimit($0, count: 1, period: hour) },
                { try await store.compareAndSwap($0, from: nil, to: [1], ttl: hour) },
                { try await store.increment("n" + $0, limit: 9, ttl: hour) },
                { try await store.advanceCounter(of: "i", to: UInt32($0) ?? 0, window: 0, ttl: hour) },
            ]
            for call in calls {
                // This loads the script.
                _ = try await call("1")
                loseNextAnswer()
                await #expect(throws: StoreUnavailable.self) { _ = try await call("2") }
            }
            // Each ran once, and a read is simply sent again.
            #expect(try await store.spendProof("2", in: epoch, ttl: hour) == .replayed)
            #expect(try await store.increment("n2", limit: 9, ttl: hour) == 2)
            loseNextAnswer()
            let record = try await store.install("i")
            #expect(record?.counter == 2 && record?.counterFaults == 0)
        }
    }

    /// The tag `b` is on the first shard, and `a` on the last.
    @Test func aShardThatIsDownAffectsOnlyItsKeys() async throws {
        let nodes = try await RedisServer.cluster()
        var target = RedisTarget(seeds: [nodes[2].endpoint])
        target.wait = .zero
        try await withRedis(target) { store in
            let epoch = try await store.epoch()
            #expect(try await store.spendProof("{a}", in: epoch.id, ttl: hour) == .spent)
            nodes[2].freeze(true)
            for name in ["1", "2"] {
                await #expect(throws: StoreUnavailable.self) {
                    try await store.spendProof("{a}" + name, in: epoch.id, ttl: hour)
                }
                #expect(try await store.spendProof("{b}" + name, in: epoch.id, ttl: hour) == .spent)
                try await eventually("the epoch") { (try? await store.epoch()) == epoch }
                #expect(try await store.install("{b}") == nil)
            }
            await #expect(throws: StoreUnavailable.self) { try await store.confirmWrites(since: epoch) }
            nodes[2].freeze(false)
            try await eventually("the shard") {
                (try? await store.spendProof("{a}", in: epoch.id, ttl: hour)) == .replayed
            }
        }
        for node in nodes { try await node.kill() }
    }

    @Test(arguments: [false, true]) func aShardThatIsDownHidesNoLoss(isSlotMoved: Bool) async throws {
        let (fronts, nodes) = try await frontedCluster(of: 2)
        // Shards are tried in the order of their addresses, and the moved slot must be found on the healthy one first.
        let (up, down) = fronts[0].endpoint.description < fronts[1].endpoint.description ? (0, 1) : (1, 0)
        let (key, slot) = [("{b}", "3300"), ("{a}", "15495")][down]
        var target = RedisTarget(seeds: [fronts[up].endpoint])
        target.wait = .zero
        try await withRedis(target) { store in
            let epoch = try await store.epoch().id
            #expect(try await store.spendProof(key, in: epoch, ttl: hour) == .spent)
            // It still runs commands, but its marker cannot be read anew.
            fronts[down].rewrite.withLock { $0 = { $0.replacing("role:master", with: "role:xaster") } }
            try await nodes[down].cli("flushall")
            if isSlotMoved {
                // On both, or gossip would move it back.
                for node in [nodes[down], nodes[up]] {
                    try await node.cli("cluster", "setslot", slot, "node", nodes[up].cli("cluster", "myid"))
                }
                _ = try? await store.epoch()
            }
            await #expect(throws: StoreUnavailable.self) { try await store.spendProof(key, in: epoch, ttl: hour) }
            fronts[down].rewrite.withLock { $0 = { $0 } }
            try await eventually("the new epoch") {
                (try? await store.spendProof(key, in: epoch, ttl: hour)) == .epochEnded
            }
        }
        for front in fronts { await front.close() }
        for node in nodes { try await node.kill() }
    }
}

struct StoreTroubleTests {
    let hour = TimeSpan.hours(1)

    enum Stall: CaseIterable { case connecting, looking, beforeSending, afterSending }

    @Test(arguments: Stall.allCases) func aLoopThatStallsBlamesNobody(stall: Stall) async throws {
        try await withStore(.redis) { one, _, _, servers in
            let loop = Loops.gateway[0]
            if stall != .connecting { _ = try await one.epoch() }
            loop.spawn {
                if stall == .beforeSending { usleep(1_600_000) } else { loop.atEndOfTurn { usleep(1_600_000) } }
            }
            if stall == .looking { _ = try await one.epoch() }
            #expect(try await one.spendProof("p", in: nil, ttl: hour) == .spent)
            #expect(try await one.spendProof("p", in: nil, ttl: hour) == .replayed)
            // The link was never replaced: one connection is the store's, or two if it was given up while connecting.
            let connections =
                stall == .connecting ? /total_connections_received:[23]\s/ : /total_connections_received:2\s/
            #expect(try await servers[0].cli("info", "stats").contains(connections))
        }
    }

    @Test func oneStallThatLeavesWorkBehindIsNoOverload() async throws {
        let loop = try EventLoop()
        let isOverloaded = try await loop.run {
            loop.spawn { usleep(300_000) }
            for _ in 0..<8 { loop.spawn {} }
            await Task.yield()
            return loop.isOverloaded
        }
        #expect(!isOverloaded)
    }

    @Test(arguments: [Backing.sqlite, .redis]) func aBurstIsServedWhole(backing: Backing) async throws {
        try await withStore(backing) { one, _, _, _ in
            let epoch = try await one.epoch().id
            let outcomes = try await Loops.gateway[0].map(Array(0..<30000)) {
                try await one.spendProof("\($0)", in: epoch, ttl: hour)
            }
            #expect(outcomes.allSatisfy { $0 == .spent })
        }
    }

    @Test func tenDistantShardsAreAskedTogether() async throws {
        let (fronts, nodes) = try await frontedCluster(of: 10, delay: .milliseconds(80))
        let inFlight = Collected<Int>()
        for (index, front) in fronts.enumerated() {
            front.rewrite.withLock {
                $0 = { text in
                    if text.contains("run_id:") {
                        inFlight.add(index)
                    } else if text.contains(/\/\d+ \S+ \d+\s/) {
                        inFlight.add(-1)
                    }
                    return text
                }
            }
        }
        try await withRedis(RedisTarget(seeds: [fronts[0].endpoint])) { store in
            let epoch = try await store.epoch().id
            // Every shard was asked for its INFO before any for its marker.
            #expect(Set(inFlight.items.prefix { $0 >= 0 }) == Set(0..<10) && inFlight.items.count == 20)
            _ = try await Loops.gateway[0].map(Array(0..<42)) { number async throws in
                #expect(try await store.spendProof("\(number)", in: epoch, ttl: hour) == .spent)
                #expect(try await store.install("\(number)") == nil)
                #expect(try await store.epoch().id == epoch)
            }
        }
        for front in fronts { await front.close() }
        for node in nodes { try await node.kill() }
    }

    @Test(arguments: [false, true]) func aRedisThatCannotShowALossIsRefusedByName(isDurable: Bool) async throws {
        try await withFront(isDurable: isDurable) { store, front async throws in
            front.rewrite.withLock {
                $0 = { $0.replacing("run_id:", with: "xun_id:").replacing("_replid:", with: "_xeplid:") }
            }
            guard !isDurable else { return #expect(try await store.spendProof("p", in: nil, ttl: hour) == .spent) }
            let failure = await #expect(throws: StoreUnavailable.self) {
                try await store.spendProof("p", in: nil, ttl: hour)
            }
            #expect(failure?.description.contains("no run_id or master_replid") == true)
        }
    }

    @Test(arguments: [":9223372036854775807", ":-9223372036854775808", "*2147483647"])
    func noNumberTrapsOrBecomesAVerdict(answer: String) async throws {
        try await withFront { store, front in
            let record = InstallRecord(newInstall())
            let calls: [() async throws -> Any?] = [
                { try await store.rateLimit("r", count: 1, period: hour) },
                { try await store.increment("n", limit: 9, ttl: hour) },
                { try await store.advanceCounter(of: "i", to: 1, window: 0, ttl: hour) },
                { try await store.spendProof("p", in: nil, ttl: hour) }, { try await store.consumeChallenge("c") },
                { try await store.install("i") }, { try await store.addInstall(record, ttl: hour) },
                { try await store.revokeInstall("i") }, { try await store.deleteInstall("i") },
                { try await store.value("v") },
                { try await store.revocations(after: nil) },
                { try await store.compareAndSwap("v", from: nil, to: [1], ttl: hour) },
            ]
            for call in calls {
                front.rewrite.withLock { $0 = { $0 } }
                _ = try await call()
                front.rewrite.withLock {
                    $0 = {
                        $0.replacing(
                            /^((\*1\r\n)?:-?\d+\r\n|\$-1\r\n|\*0\r\n|\*4\r\n(\$-1\r\n){4})/, with: answer + "\r\n")
                    }
                }
                await #expect(throws: StoreUnavailable.self) { _ = try await call() }
            }
        }
    }

    @Test(arguments: Backing.available.filter { $0 == .redis || $0 == .valkey })
    func aFullRedisStillRevokesDeletesAndStarts(backing: Backing) async throws {
        try await withStore(backing) { one, two, _, servers in
            for id in ["a", "b"] { _ = try await one.addInstall(InstallRecord(newInstall(id)), ttl: hour) }
            try await one.modifyValue("v", ttl: hour) { _ in [1, 2] }
            try await servers[0].cli("del", "attestgate:format", "attestgate:witness:{0}")
            try await servers[0].cli("config", "set", "maxmemory", "1")
            #expect(try await two.epoch() == one.epoch())
            #expect(try await servers[0].cli("get", "attestgate:format") == "1")
            #expect(try await [two.revokeInstall("a"), two.deleteInstall("b")] == [true, true])
            #expect(try await one.revocations(after: nil).entries.map(\.subject) == ["a", "b"])
            #expect(try await one.install("a")?.revokedAt != nil)
            // What takes no more room works, and what takes more does not.
            #expect(try await one.modifyInstall("a") { $0.app = "s" }?.install.app == "s")
            try await one.modifyValue("v", ttl: hour) { _ in [1] }
            let failure = await #expect(throws: StoreUnavailable.self) {
                try await one.modifyValue("v", ttl: hour) { _ in [1, 2] }
            }
            #expect(failure?.isOverload == true)
        }
    }

    @Test(arguments: [Backing.sqlite, .redis]) func eightyWritersOfOneKeyAllLand(backing: Backing) async throws {
        try await withStore(backing) { one, two, clock, servers in
            let loop = Loops.gateway[0]
            let replicas = servers.flatMap { server in
                (0..<78).map { _ in
                    RedisStore(RedisTarget(seeds: [server.endpoint]), on: loop, clock: clock.read) as any Store
                }
            }
            let stores = [one, two] + replicas
            _ = try await one.addInstall(InstallRecord(newInstall("i")), ttl: hour)
            _ = try await loop.map(Array(0..<80)) { number in
                try await stores[number % stores.count].modifyValue("v", ttl: hour) { ($0 ?? []) + [UInt8(number)] }
            }
            _ = try await loop.map(Array(0..<80)) { number in
                try await stores[number % stores.count].modifyInstall("i") { $0.serials.append(String(number)) }
            }
            #expect(try await one.value("v")?.sorted() == Bytes(0..<80))
            #expect(try await two.install("i")?.install.serials.compactMap { Int($0) }.sorted() == Array(0..<80))
            for replica in replicas { await replica.close() }
        }
    }

    @Test(arguments: [Backing.sqlite, .redis]) func eventsInOneTickKeepTheirOrder(backing: Backing) async throws {
        try await withStore(backing) { one, two, _, _ in
            for store in [one, two] {
                _ = try await store.addInstall(InstallRecord(newInstall("i")), ttl: hour)
                #expect(try await [store.revokeInstall("i"), store.deleteInstall("i")] == [true, true])
            }
            let log = try await one.revocations(after: nil).entries
            #expect(log.map(\.isDeletion) == [false, true, false, true] && Set(log.map(\.at)).count == 1)
            _ = try await Loops.gateway[0].map(Bytes(0..<40)) { number in
                try await one.modifyValue("v", ttl: hour) { ($0 ?? []) + [number] }
            }
            #expect(try await two.value("v") == Bytes(0..<40))
        }
    }

    @Test(arguments: [Backing.sqlite, .redis]) func aClockThatJumpsOnAndBackLetsNoReplayPass(backing: Backing)
        async throws
    {
        try await withStore(backing) { one, _, clock, servers in
            let epoch = try await one.epoch()
            #expect(try await one.spendProof("p", in: epoch.id, ttl: .minutes(1)) == .spent)
            clock.advance(.seconds(-2))
            #expect(try await one.spendProof("p", in: epoch.id, ttl: .minutes(1)) == .replayed)
            clock.advance(.minutes(2))
            #expect(try await one.spendProof("q", in: epoch.id, ttl: .minutes(1)) == .spent)
            #expect(try await one.rateLimit("r", count: 9, period: .minutes(1)) == nil)
            try await one.sweep()
            try await servers.first?.cli("del", "attestgate:p:p")
            clock.advance(.minutes(-2))
            #expect(try await one.spendProof("p", in: epoch.id, ttl: .minutes(1)) == .epochEnded)
            // Phones go on in the next epoch, and no counter is taken for lost.
            let next = try await one.epoch()
            #expect(
                try await one.spendProof("r", in: next.id, ttl: .minutes(1)) == .spent && next.lostAt == epoch.lostAt)
            #expect(try await one.rateLimit("r", count: 9, period: .minutes(1)) == nil)
        }
    }

    @Test func aJumpOfRedissOwnClockEndsTheEpochOnce() async throws {
        try await withFront { store, front in
            let first = try await store.epoch()
            #expect(try await store.epoch() == first)
            front.rewrite.withLock {
                $0 = { $0.replacing(/server_time_usec:(\d+)/) { "server_time_usec:\(Int($0.1)! + 120_000_000)" } }
            }
            let second = try await store.epoch()
            #expect(try await store.epoch() == second && second.id != first.id && second.lostAt == first.lostAt)
        }
    }

    @Test func aSentinelIsGreetedWithItsOwnUser() async throws {
        let scratch = try Scratch()
        let primary = try await RedisServer()
        let port = try freePort()
        let file = try scratch.write(
            "sentinel.conf",
            """
            port \(port)
            bind 127.0.0.1
            dir \(scratch.path)
            user default off
            user watcher on >secret allchannels +@all
            sentinel monitor main 127.0.0.1 \(primary.endpoint.port) 1
            """)
        let sentinel = try Child(["redis-server", file, "--sentinel"])
        try await eventually("Sentinel to start") { sentinel.output.contains("+monitor") }
        var target = RedisTarget(seeds: [HostPort(host: "127.0.0.1", port: port)])
        target.sentinelName = "main"
        target.sentinelPassword = "secret"
        try await withRedis(target) { store in
            _ = await #expect(throws: StoreUnavailable.self) { try await store.epoch() }
        }
        target.sentinelUsername = "watcher"
        try await withRedis(target) { store in
            let count = try await store.increment("n", limit: 1, ttl: hour)
            #expect(count == 1)
        }
        try await sentinel.end(by: SIGKILL)
        try await primary.kill()
    }

    @Test(.enabled(if: File.exists("/proc/net/tcp"))) func anIdleLinkIsKeptAlive() async throws {
        try await withStore(.redis) { one, _, _, servers in
            _ = try await one.epoch()
            let remote = String(format: "0100007F:%04X", servers[0].endpoint.port)
            try await eventually("the keep-alive timer", within: .seconds(3)) {
                try File.read("/proc/net/tcp", limit: 1 << 26).text.pieces("\n").map { $0.split(separator: " ") }
                    .contains {
                        $0.count > 5 && $0[2] == remote && $0[3] == "01" && $0[5].hasPrefix("02:")
                    }
            }
        }
    }
}
