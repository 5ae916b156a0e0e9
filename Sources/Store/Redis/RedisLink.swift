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

    /// How long a node that owes an answer may send nothing. After that it has stalled.
    static let timeout: TimeSpan = .seconds(1)
    /// How long a command waits on a node that keeps answering others.
    static let longestWait: TimeSpan = .seconds(5)
    /// A pause after which the loop has read all that had arrived before it.
    static let readingPause: TimeSpan = .milliseconds(10)
    /// Well within the minutes after which load balancers and managed services drop an idle connection.
    private static let keepAliveInterval: TimeSpan = .seconds(30)
    static let maximumPending: Int = 50000

    let endpoint: HostPort
    var marker: EpochMarker?
    private(set) var failure: StoreUnavailable?
    /// Set while the node is silent, and for good if that has ended the link.
    private(set) var stall: RedisFault?

    var isUsable: Bool { failure == nil && stall == nil }

    private let connection: Connection
    /// How long a stall may last. Only this connection can tell what became of the commands that it has carried.
    private let patience: TimeSpan
    private var pending: [Pending?] = []
    private var answered: Int = 0
    private var unsent: Int = 0
    /// Since when, in monotonic microseconds, the node has owed an answer and shown no sign of life.
    private var silentSince: Int?
    private var queuedBytes: Int = 0
    private var isFlushScheduled: Bool = false
    private var awaitingMarker: [Pending] = []

    private final class Pending {
        let done: Waiter
        var reply: RedisReply?
        var awaitsMarker: Bool = false
        var isMarkerIntact: Bool = true
        /// For a command that checks the marker: what it must find, and the commands that wait on it.
        var check: (holds: (RedisReply) -> Bool, covered: [Pending], isLast: Bool)?

        var isAnswered: Bool { reply != nil && !awaitsMarker }

        init(on loop: EventLoop) { done = Waiter(on: loop) }
    }

    init(_ connection: Connection, to endpoint: HostPort, patience: TimeSpan) {
        self.patience = patience
        self.connection = connection
        self.endpoint = endpoint
        connection.keepAlive(after: Self.keepAliveInterval)
        connection.loop.spawn { [self] in await readReplies() }
    }

    func call(_ command: RedisCommand) async throws -> RedisReply { try await call(command, epochChecked: false).reply }

    /// With `epochChecked`, the marker is read after the command in the same pipeline, once for the whole turn.
    /// If it is intact then, no flush or eviction came before the command.
    /// Without `outwaitingStall`, the call fails once the node has stalled.
    func call(
        _ command: RedisCommand, epochChecked: Bool, asking: Bool = false, outwaitingStall: Bool = false
    ) async throws -> (reply: RedisReply, isMarkerIntact: Bool) {
        if let failure = failure ?? stall?.cause { throw failure }
        guard pending.count - answered < Self.maximumPending else {
            throw StoreUnavailable("too many commands await Redis", isOverload: true)
        }
        if asking { _ = enqueue(RedisCommand("ASKING")) }
        let entry = enqueue(command)
        if epochChecked {
            entry.awaitsMarker = true
            awaitingMarker.append(entry)
        }
        if await !entry.done.wait(until: connection.loop.now + Self.timeout) {
            try await awaitOverdue(entry, outwaitingStall: outwaitingStall)
        }
        guard let reply = entry.reply, !entry.awaitsMarker else { throw failure ?? StoreUnavailable("Redis is gone") }
        return (reply, entry.isMarkerIntact)
    }

    /// How long the node has owed an answer and sent nothing, as far as this loop has read.
    func silence() -> TimeSpan {
        guard let since = silentSince, failure == nil, connection.input.isEmpty else { return .zero }
        guard connection.queuedBytes == queuedBytes else {
            // It is still taking commands.
            queuedBytes = connection.queuedBytes
            silentSince = monotonicMicroseconds()
            return .zero
        }
        return .milliseconds((monotonicMicroseconds() - since) / 1000)
    }

    /// A late loop may have sent the command late, or left its answer unread. Only the node's own silence is a stall.
    private func awaitOverdue(_ entry: Pending, outwaitingStall: Bool) async throws {
        let loop = connection.loop
        let usualEnd = loop.now + .milliseconds(Self.longestWait.milliseconds - Self.timeout.milliseconds)
        var end = usualEnd
        var wasSilent = false
        var wasLate = false
        while !entry.isAnswered, failure == nil {
            if let stall {
                guard outwaitingStall else { throw stall.cause }
                (end, wasSilent) = (usualEnd + patience, false)
                _ = await entry.done.wait(until: loop.now + Self.timeout)
                continue
            }
            let silence = silence()
            let isSilent = silence >= Self.timeout
            if isSilent, wasSilent {
                noteStall(since: loop.now + .milliseconds(-silence.milliseconds))
                continue
            }
            if wasLate, !isSilent { throw StoreUnavailable("the gateway or Redis is far behind", isOverload: true) }
            wasSilent = isSilent
            wasLate = loop.now >= end
            let rest = wasLate ? 0 : Self.timeout.milliseconds - silence.milliseconds
            _ = await entry.done.wait(until: loop.now + max(.milliseconds(rest), Self.readingPause))
        }
    }

    private func noteStall(since: Deadline) {
        let loop = connection.loop
        // Whatever swamps this loop may starve a Redis on the same machine.
        let isOverload = loop.isOverloaded
        let cause = StoreUnavailable("Redis at \(endpoint): no answer within \(Self.timeout)", isOverload: isOverload)
        stall = RedisFault(cause, since: since)
        guard patience > Self.timeout else { return close(with: cause) }
        loop.spawn { [self] in
            await loop.sleep(max(since + patience - loop.now, .zero))
            await loop.sleep(Self.readingPause)
            if stall?.since == since { close(because: "no answer within \(patience)", isOverload: isOverload) }
        }
    }

    private func enqueue(_ command: RedisCommand) -> Pending {
        let entry = Pending(on: connection.loop)
        command.write(into: connection.output)
        pending.append(entry)
        unsent += 1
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
        unsent = 0
        if silentSince == nil { silentSince = monotonicMicroseconds() }
        queuedBytes = connection.queuedBytes
    }

    private func readReplies() async {
        let reader = ReplyReader()
        do {
            while true {
                let hasNews = !connection.input.isEmpty
                reader.feed(connection.input)
                connection.input = .nothing
                while let reply = try reader.next() { try deliver(reply) }
                if hasNews {
                    silentSince = pending.count - answered > unsent ? monotonicMicroseconds() : nil
                    stall = nil
                }
                try await connection.receive(until: .never)
            }
        } catch { close(with: StoreUnavailable("Redis at \(endpoint): \(error)", isMisconfigured: error is Malformed)) }
    }

    private func deliver(_ reply: RedisReply) throws {
        guard answered < pending.count, let entry = pending[answered].take() else {
            let text = "it answered unasked: \(reply)".clipped()
            throw reply.isPassingError ? StoreUnavailable(text) : Malformed(text)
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
        close(with: StoreUnavailable("Redis at \(endpoint): \(cause)", isOverload: isOverload))
    }

    private func close(with cause: StoreUnavailable) {
        guard failure == nil else { return }
        failure = cause
        connection.close()
        for case let entry? in pending {
            entry.done.fire()
            for covered in entry.check?.covered ?? [] { covered.done.fire() }
        }
        pending = []
        answered = 0
    }
}
