import Net
import Primitives

/// Finds the primaries: the server itself, the one that Sentinel names, or those of a Cluster.
final class RedisDiscovery {
    private let settings: RedisTarget
    private let dialer: RedisDialer
    private let login: RedisLogin
    private let loop: EventLoop
    private var links: [HostPort: RedisLink] = [:]
    /// Whom to ask next; one that fails goes to the back.
    private var contacts: [HostPort]
    private var isCluster: Bool?
    private var followed: SentinelPoll.Answer?
    private var lastPrimary: HostPort? { followed?.primary }
    private let sentinels: SentinelPoll
    /// Shards that are down, and are being dialled.
    private var probed: Set<HostPort> = []
    private var isClosed: Bool = false
    private let sentinelPoll: SingleFlight<[HostPort?]> = SingleFlight()

    init(_ settings: RedisTarget, tls: TLSClient?, on loop: EventLoop) {
        self.settings = settings
        dialer = RedisDialer(tls: tls, seeds: settings.seeds, on: loop)
        login = RedisLogin(settings, on: loop)
        sentinels = SentinelPoll(on: loop)
        self.loop = loop
        contacts = settings.seeds
    }

    /// A shard of `previous` that cannot be reached comes with its old link.
    func shards(after previous: RedisView?) async throws -> [Shard] {
        let shards =
            if let name = settings.sentinelName { [try await sentinelShard(name)] } else {
                try await ask { try await directShards($0, after: previous) }
            }
        // Commands may wait on a former primary that has stalled.
        for (endpoint, link) in links
        where (!contacts.contains(endpoint) || link.stall != nil)
            && !shards.contains(where: { $0.link.endpoint == endpoint })
        {
            links.removeValue(forKey: endpoint)?.close(because: "it is no longer a primary")
        }
        return shards
    }

    /// The longest that any node has left this loop without an answer.
    func silence() -> TimeSpan { links.values.map { $0.silence() }.reduce(dialer.silence, max) }

    func close() {
        isClosed = true
        login.close()
        for link in links.values { link.close(because: "the store was closed") }
    }

    /// The contact answers, and lacks what another may know.
    private struct IncompleteAnswer: Error {
        let failure: StoreUnavailable

        init(_ description: String) { failure = StoreUnavailable(description) }
    }

    /// Asks the contacts in turn until one answers.
    private func ask<Value>(_ question: (RedisLink) async throws -> Value) async throws -> Value {
        var failure: any Error = StoreUnavailable("no Redis address is set")
        for contact in contacts.prefix(3) {
            do { return try await question(link(to: contact)) } catch {
                failure = (error as? IncompleteAnswer)?.failure ?? error
                contacts = contacts.filter { $0 != contact } + [contact]
                // Where the contact was sound and another node failed, the next contact would name the same one.
                if !(error is IncompleteAnswer), links[contact]?.isUsable == true { break }
            }
        }
        throw failure
    }

    private func sentinelShard(_ name: String) async throws -> Shard {
        let working = lastPrimary.flatMap { links[$0] }.flatMap { $0.isUsable && $0.marker != nil ? $0 : nil }
        let answer = try await sentinels.newest(among: contacts, isOptional: working != nil) { [self] contact in
            let sentinel = try await link(to: contact, isSentinel: true)
            // First, so that an old address never comes with a new number.
            let number = try await sentinel.call(RedisCommand("SENTINEL", "master", name)).field("config-epoch")
            return SentinelPoll.Answer(
                primary: try await primary(name, accordingTo: sentinel), configEpoch: number.flatMap { Int($0) } ?? 0)
        }
        let known = followed?.configEpoch ?? 0
        if let answer, working == nil || answer.configEpoch >= known {
            followed = answer
            // After a planned failover the old primary goes on for seconds. Without its marker, every other loop and
            // replica looks again at once, and none issues a token that the rest would refuse.
            if let working, let marker = working.marker, working.endpoint != answer.primary, answer.configEpoch > known
            {
                _ = try? await working.call(RedisCommand("DEL", marker.key))
            }
        }
        guard let primary = lastPrimary else { throw StoreUnavailable("no Sentinel has answered") }
        return Shard(link: try await link(to: primary), slots: [Shard.allSlots])
    }

    var usesSentinel: Bool { settings.sentinelName != nil }

    /// False while any Sentinel that answers names another primary than ours, as during a failover.
    func isAgreed() async throws -> Bool {
        guard let name = settings.sentinelName else { return true }
        let named = try await sentinelPoll.run {
            try await loop.map(contacts) { [self] in
                try? await primary(name, accordingTo: link(to: $0, isSentinel: true))
            }
        }
        return named.allSatisfy { $0 == nil || $0 == lastPrimary }
    }

    /// Throws if a Sentinel has begun a failover, even one that has yet to promote a replica.
    func requireNoFailover() async throws {
        guard let name = settings.sentinelName else { return }
        let isUnderWay = try await loop.map(contacts) { [self] contact -> Bool in
            guard let sentinel = try? await link(to: contact, isSentinel: true) else { return false }
            let state = try? await sentinel.call(RedisCommand("SENTINEL", "master", name))
            if state?.field("flags")?.contains("failover_in_progress") == true { return true }
            return (try? await primary(name, accordingTo: sentinel)).map { $0 != lastPrimary } ?? false
        }
        guard !isUnderWay.contains(true) else { throw StoreUnavailable("a failover is under way") }
    }

    /// Whether Sentinel or the Cluster knows a replica that could replace this primary. Nil if neither says.
    func knowsReplica(of primary: RedisLink) async throws -> Bool? {
        if let name = settings.sentinelName {
            let answers = try await loop.map(contacts) { [self] contact -> Bool? in
                let question = RedisCommand("SENTINEL", "replicas", name)
                guard case .array(let replicas)? = try? await link(to: contact, isSentinel: true).call(question)
                else { return nil }
                // A former primary is listed too, with no run id until it has come back.
                return replicas.contains { $0.field("runid")?.isEmpty == false }
            }.compactMap { $0 }
            return answers.isEmpty ? nil : answers.contains(true)
        }
        guard isCluster == true, let nodes = try await primary.call(RedisCommand("CLUSTER", "NODES")).text else {
            return nil
        }
        // Each line has a node's id, address, flags and primary.
        let rows = nodes.pieces("\n").map { $0.pieces(" ") }.filter { $0.count > 3 }
        return rows.first { $0[2].contains("myself") }.map { own in rows.contains { $0[3] == own[0] } }
    }

    private func primary(_ name: String, accordingTo sentinel: RedisLink) async throws -> HostPort {
        let reply = try await sentinel.call(RedisCommand("SENTINEL", "get-master-addr-by-name", name)).checked()
        guard let host = reply[0].text else {
            throw StoreUnavailable(
                "Sentinel knows no primary named \(name); check store.sentinel", isMisconfigured: true)
        }
        return try reply.endpoint(defaultHost: host)
    }

    private func directShards(_ contact: RedisLink, after previous: RedisView?) async throws -> [Shard] {
        if isCluster == nil {
            isCluster = try await RedisInfo(contact.call(RedisCommand("INFO", "cluster")))["cluster_enabled"] == "1"
        }
        guard isCluster == true else { return [Shard(link: contact, slots: [Shard.allSlots])] }
        var slots: [HostPort: [ClosedRange<Int>]] = [:]
        var members: [HostPort] = []
        for range in try await contact.call(RedisCommand("CLUSTER", "SLOTS")).checked().items {
            let nodes = try range.items.dropFirst(2).map { try $0.endpoint(defaultHost: contact.endpoint.host) }
            guard let first = range[0].int, let last = range[1].int, first <= last, Shard.allSlots.contains(first),
                Shard.allSlots.contains(last), let primary = nodes.first
            else { continue }
            slots[primary, default: []].append(first...last)
            members += nodes
        }
        guard slots.values.joined().reduce(0, { $0 + $1.count }) == Shard.allSlots.count else {
            throw IncompleteAnswer("the Cluster does not serve every slot")
        }
        let known = Set(members + settings.seeds)
        contacts = contacts.filter(known.contains) + known.subtracting(contacts)
        return try await loop.map(slots.sorted { $0.key.description < $1.key.description }) { [self] in
            Shard(
                link: try await link(toShard: $0.key, after: previous),
                slots: $0.value.sorted { $0.lowerBound < $1.lowerBound })
        }
    }

    /// A shard that is known to be down is dialled on the side, so that it holds up no look at the others.
    private func link(toShard endpoint: HostPort, after previous: RedisView?) async throws -> RedisLink {
        if let open = links[endpoint], open.failure == nil { return open }
        guard let old = previous?.shards.first(where: { $0.link.endpoint == endpoint })?.link else {
            return try await link(to: endpoint)
        }
        guard previous?.faults[endpoint] != nil || old.stall != nil else {
            return (try? await link(to: endpoint)) ?? old
        }
        guard probed.insert(endpoint).inserted else { return old }
        loop.spawn { [self] in
            defer { probed.remove(endpoint) }
            guard let link = try? await newLink(to: endpoint) else { return }
            guard (try? await link.call(RedisCommand("INFO", "cluster"))) != nil else {
                return link.close(because: "it does not answer")
            }
            _ = keep(link)
        }
        return old
    }

    private func link(to endpoint: HostPort, isSentinel: Bool = false) async throws -> RedisLink {
        if let open = links[endpoint], open.failure == nil { return open }
        return keep(try await newLink(to: endpoint, isSentinel: isSentinel))
    }

    private func keep(_ link: RedisLink) -> RedisLink {
        // Another caller may have connected meanwhile, and be using its link.
        if let open = links[link.endpoint], open.failure == nil {
            link.close(because: "it is not needed")
            return open
        }
        if isClosed { link.close(because: "the store was closed") }
        links[link.endpoint] = link
        return link
    }

    /// A connection that the caller must close.
    func newLink(to endpoint: HostPort, isSentinel: Bool = false) async throws -> RedisLink {
        let link = RedisLink(
            try await dialer.connect(to: endpoint), to: endpoint, patience: isSentinel ? .zero : settings.wait)
        do {
            try await login.logIn(link, isSentinel: isSentinel)
            if !isSentinel, settings.database != 0 {
                _ = try await link.call(RedisCommand("SELECT", String(settings.database))).checked()
            }
        } catch {
            link.close(because: "it refused the greeting")
            throw error
        }
        return link
    }
}
