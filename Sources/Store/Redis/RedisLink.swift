import Net
import Primitives

/// One loop's pipelined connection to one node. Commands of a turn leave in one write.
final class RedisLink {
    /// What proves that the node has lost no key since it was last looked at.
    struct EpochMarker {
        let key: String
        let value: Bytes
        /// The node's count of evicted keys, when it is set up to evict.
        let evictions: String?
    }

    /// How long a node may take over any command. Missing it ends the connection.
    static let timeout: TimeSpan = .seconds(1)
    static let maximumPending: Int = 50000

    let endpoint: HostPort
    var marker: EpochMarker?
    private(set) var failure: StoreUnavailable?
    private(set) var hasTimedOut: Bool = false

    private let connection: Connection
    private var pending: [Pending?] = []
    private var answered: Int = 0
    private var isFlushScheduled: Bool = false
    private var awaitingMarker: [Pending] = []

    private final class Pending {
        let done: Waiter
        var reply: RedisReply?
        var awaitsMarker: Bool = false
        var isMarkerIntact: Bool = true
        /// For a command that checks the marker: what it must find, and the commands that wait on it.
        var check: (holds: (RedisReply) -> Bool, covered: [Pending], isLast: Bool)?

        init(on loop: EventLoop) { done = Waiter(on: loop) }
    }

    init(_ connection: Connection, to endpoint: HostPort) {
        self.connection = connection
        self.endpoint = endpoint
        connection.loop.spawn { [self] in await readReplies() }
    }

    func call(_ command: RedisCommand) async throws -> RedisReply { try await call(command, epochChecked: false).reply }

    /// With `epochChecked`, the marker is read after the command in the same pipeline, once for the whole turn.
    /// If it is intact then, no flush or eviction came before the command.
    func call(
        _ command: RedisCommand, epochChecked: Bool, asking: Bool = false
    ) async throws -> (reply: RedisReply, isMarkerIntact: Bool) {
        if let failure { throw failure }
        guard pending.count - answered < Self.maximumPending else {
            throw StoreUnavailable("too many commands await Redis", isOverload: true)
        }
        if asking { _ = enqueue(RedisCommand("ASKING")) }
        let entry = enqueue(command)
        if epochChecked {
            entry.awaitsMarker = true
            awaitingMarker.append(entry)
        }
        // On a busy loop an answer may arrive in time, and be read only after the deadline.
        if await !entry.done.wait(until: connection.loop.now + Self.timeout), entry.reply == nil || entry.awaitsMarker {
            // An overloaded loop may have left the answer unread, which says nothing about Redis.
            let isOverload = connection.loop.isOverloaded
            if failure == nil { hasTimedOut = !isOverload }
            close(because: "no answer within \(Self.timeout)", isOverload: isOverload)
        }
        guard let reply = entry.reply, !entry.awaitsMarker else { throw failure ?? StoreUnavailable("Redis is gone") }
        return (reply, entry.isMarkerIntact)
    }

    private func enqueue(_ command: RedisCommand) -> Pending {
        let entry = Pending(on: connection.loop)
        command.write(into: &connection.output)
        pending.append(entry)
        if !isFlushScheduled {
            isFlushScheduled = true
            connection.loop.atEndOfTurn { [self] in flush() }
        }
        return entry
    }

    private func flush() {
        defer {
            isFlushScheduled = false
            awaitingMarker = []
        }
        guard failure == nil else { return }
        if !awaitingMarker.isEmpty {
            guard let marker else { return close(because: "it has no marker") }
            if let count = marker.evictions {
                enqueue(RedisCommand("INFO", "stats")).check = (
                    { (try? RedisInfo($0))?["evicted_keys"] == count }, awaitingMarker, false
                )
            }
            enqueue(RedisCommand("GET", marker.key)).check = ({ $0.bytes == marker.value }, awaitingMarker, true)
        }
        connection.send()
    }

    private func readReplies() async {
        let reader = ReplyReader()
        do {
            while true {
                reader.feed(connection.input)
                connection.input = .nothing
                while let reply = try reader.next() { try deliver(reply) }
                try await connection.receive(until: .never)
            }
        } catch { close(because: "\(error)") }
    }

    private func deliver(_ reply: RedisReply) throws {
        guard answered < pending.count, let entry = pending[answered].take() else {
            throw Malformed("it answered unasked: \(reply)".clipped())
        }
        answered += 1
        if answered * 2 >= pending.count {
            pending.removeFirst(answered)
            answered = 0
        }
        entry.reply = reply
        if !entry.awaitsMarker { entry.done.fire() }
        guard let check = entry.check else { return }
        let holds = check.holds(reply)
        for covered in check.covered {
            covered.isMarkerIntact = covered.isMarkerIntact && holds
            covered.awaitsMarker = !check.isLast
            if check.isLast { covered.done.fire() }
        }
    }

    /// Every command in flight fails, because its outcome is unknown.
    func close(because cause: String, isOverload: Bool = false) {
        guard failure == nil else { return }
        failure = StoreUnavailable("Redis at \(endpoint): \(cause)", isOverload: isOverload)
        connection.close()
        for case let entry? in pending {
            entry.done.fire()
            for covered in entry.check?.covered ?? [] { covered.done.fire() }
        }
        pending = []
        answered = 0
    }
}
