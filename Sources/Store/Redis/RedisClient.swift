import Net
import Primitives

/// Sends each command to the node that serves its key, through failures and resharding.
final class RedisClient {
    struct Outcome {
        let reply: RedisReply
        /// The one in which the command ran.
        let epoch: Epoch
        /// An earlier attempt may have run too.
        let wasResent: Bool

        /// For a reply that the earlier attempt could have caused, and that is therefore no ground for a verdict.
        func requireSentOnce() throws {
            guard wasResent else { return }
            throw StoreUnavailable("the connection to Redis broke, and the command may have run", age: .zero)
        }
    }

    /// The keys of one command lie in different slots, and it did not run.
    struct CrossSlot: Error {}

    let loop: EventLoop
    let discovery: RedisDiscovery
    let settings: RedisTarget
    let watch: RedisWatch
    private let clock: ClockWatch
    /// When the Sentinels were first and last seen to disagree.
    private var disagreement: (since: Deadline, until: Deadline) = (.longAgo, .longAgo)

    /// A Cluster of one shard, or one behind a proxy, shows itself only by refusing a command.
    private var hasRefusedCrossSlot: Bool = false

    /// Whether a command may name only one key.
    var hasSlots: Bool { hasRefusedCrossSlot || watch.view?.shards.count != 1 }

    init(_ settings: RedisTarget, tls: TLSClient?, on loop: EventLoop, clock: ClockWatch) {
        self.loop = loop
        self.clock = clock
        self.settings = settings
        discovery = RedisDiscovery(settings, tls: tls, on: loop)
        watch = RedisWatch(settings, discovery: discovery, on: loop, clock: clock)
    }

    /// A view of every shard, made after this call began.
    func freshView() async throws -> RedisView { try await watch.view(for: .everyShard, fresh: true) }

    /// After a failover the old primary may answer for a moment, and lack what the new one has. So this comes before
    /// an install is declared unknown.
    func confirmPrimaries() async throws {
        guard watch.view?.shards.count != 1 || discovery.usesSentinel else { return }
        while try await !discovery.isAgreed() {
            disagreement = (loop.now - disagreement.until > .seconds(2) ? loop.now : disagreement.since, loop.now)
            let age = loop.now - disagreement.since
            guard age < settings.wait else { throw StoreUnavailable("a failover is under way", age: age) }
            await loop.sleep(.milliseconds(100))
        }
        _ = try await watch.view(for: .epoch, fresh: true)
    }

    /// Runs a command on one key. It is sent again when Redis says that it did not run, and with `resending` also when
    /// the connection breaks before the answer. `command` is given the epoch, and whether a script's text must be sent.
    func run(
        on key: String, epochChecked: Bool = false, resending: Bool = false,
        _ command: (Epoch, _ loading: Bool) -> RedisCommand
    ) async throws -> Outcome {
        if epochChecked { clock.now() }
        var askedNode: HostPort? = nil
        var isLoading: Bool = false
        var wasResent: Bool = false
        for _ in 0..<8 {
            let view =
                if let ready = watch.readyView { ready } else {
                    try await watch.view(for: askedNode.map { .node($0) } ?? .key(key))
                }
            let asked = askedNode == nil ? view.shard(for: key) : view.shards.first { $0.link.endpoint == askedNode }
            guard let link = asked?.link else {
                askedNode = nil
                continue
            }
            let sent = command(view.epoch, isLoading)
            let reply: RedisReply
            let isMarkerIntact: Bool
            do {
                (reply, isMarkerIntact) = try await link.call(
                    sent, epochChecked: epochChecked, asking: askedNode != nil, outwaitingStall: true)
            } catch {
                guard link.failure != nil else { throw error }
                guard resending else { throw (link.stall ?? RedisFault(error, since: loop.now)).refusal(at: loop.now) }
                (wasResent, askedNode) = (true, nil)
                continue
            }
            // A node that has lost keys must be seen anew, since its last marker would hide that.
            guard case .error(let message) = reply else {
                // The marker may also have been replaced while the command was queued.
                let current =
                    if epochChecked, !isMarkerIntact {
                        try await watch.view(for: .node(link.endpoint), fresh: true).epoch
                    } else { epochChecked ? watch.view?.epoch ?? view.epoch : view.epoch }
                return Outcome(reply: reply, epoch: current, wasResent: wasResent)
            }
            // Redis 6.2 wraps the error that stopped a script at its first write.
            let words = message.contains(" -READONLY ") ? ["READONLY"] : message.pieces(" ")
            switch words[0] {
            case "NOSCRIPT": isLoading = true
            case "CROSSSLOT":
                hasRefusedCrossSlot = true
                throw CrossSlot()
            // The next node's marker would not show that the one that redirects has lost keys.
            case "ASK" where !epochChecked || isMarkerIntact:
                askedNode = view.shards.map(\.link.endpoint).first { "\($0.host):\($0.port)" == words.last }
                guard askedNode != nil else { throw StoreUnavailable("a slot is moving to a new Cluster node") }
            case "ASK", "MOVED", "READONLY", "LOADING", "CLUSTERDOWN", "MASTERDOWN", "BUSY":
                _ = try await watch.view(for: .node(link.endpoint), fresh: true)
                askedNode = nil
            default: _ = try reply.checked()
            }
        }
        throw StoreUnavailable("Redis keeps redirecting, or closing its connections", age: .zero)
    }

    /// For a script that must not run twice.
    func run(_ script: RedisScript, on key: String, _ arguments: any ByteSource...) async throws -> RedisReply {
        let arguments = arguments.map { Bytes($0.slice) }
        return try await run(on: key) { script.command(key, arguments, loading: $1) }.reply
    }

    /// For a script whose caller knows what a second run means.
    func run(resending script: RedisScript, on key: String, _ arguments: any ByteSource...)
        async throws -> Outcome
    {
        let arguments = arguments.map { Bytes($0.slice) }
        return try await run(on: key, resending: true) {
            script.command(key, arguments, loading: $1)
        }
    }

    func run(_ name: String, on key: String, _ arguments: String...) async throws -> RedisReply {
        let command = RedisCommand(name, key, arguments)
        return try await run(on: key) { _, _ in command }.reply
    }

    /// For a command that changes nothing.
    func read(_ name: String, on key: String, _ arguments: String...) async throws -> RedisReply {
        let command = RedisCommand(name, key, arguments)
        return try await run(on: key, resending: true) { _, _ in command }.reply
    }
}

extension RedisCommand {
    init(_ name: String, _ key: String, _ arguments: [String]) {
        self.init(name, key)
        for argument in arguments { add(argument) }
    }
}
