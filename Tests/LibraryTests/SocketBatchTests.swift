import TestSupport
import Testing

/// A loop moves the bytes of many connections together, with io_uring or without.
struct SocketBatchTests {
    private static let loops = [true: try! EventLoop(), false: try! EventLoop(mayUseIOURing: false)]

    /// Both ends of more connections than one batch holds, all on one loop.
    private func withPairs(
        mayUseIOURing: Bool,
        _ test: @escaping @Sendable (EventLoop, [(near: Connection, far: Connection)]) async throws -> Void
    ) async throws {
        let loop = Self.loops[mayUseIOURing]!
        try await loop.run {
            let listener = try Listener(.anyLoopbackPort)
            let arrived = Waiter(on: loop)
            var far: Connection?
            let acceptor = Acceptor(listener, on: loop) {
                far = Connection($0, on: loop)
                arrived.fire()
            }
            var pairs: [(near: Connection, far: Connection)] = []
            defer {
                acceptor.close()
                for (near, far) in pairs { for end in [near, far] { end.close() } }
            }
            for _ in 0..<40 {
                let near = try await Connection.open(listener.endpoint, on: loop, until: loop.now + .seconds(5))
                if far == nil { _ = await arrived.wait(until: loop.now + .seconds(5)) }
                let accepted = far.take()
                pairs.append((near, try #require(accepted)))
            }
            try await test(loop, pairs)
        }
    }

    private func read(_ count: Int, from connection: Connection) async throws -> Bytes {
        var bytes = Bytes()
        while true {
            bytes += connection.input
            connection.input = []
            guard bytes.count < count else { return bytes }
            try await connection.receive(until: connection.loop.now + .seconds(10))
        }
    }

    @Test(arguments: [true, false]) func eachPeerGetsItsOwnBytesAndOnesFailureIsItsOwn(mayUseIOURing: Bool) async throws
    {
        try await withPairs(mayUseIOURing: mayUseIOURing) { loop, pairs in
            let messages = pairs.indices.map { Bytes.random(1 + $0 * 200) }
            for (index, pair) in pairs.enumerated() {
                if index % 7 == 3 { pair.far.close(reset: true) }
                pair.near.output.add(bytes: messages[index][...])
                #expect(pair.near.sendSoon())
            }
            for (index, pair) in pairs.enumerated() where index % 7 != 3 {
                let received = try await read(messages[index].count, from: pair.far)
                #expect(received == messages[index])
            }
            for (index, pair) in pairs.enumerated() where index % 7 == 3 {
                await #expect(throws: SocketError.self) { try await pair.near.flush(sendTimeout: .seconds(5)) }
            }
        }
    }

    @Test(arguments: [true, false]) func whatTheKernelDoesNotTakeFollowsInOrder(mayUseIOURing: Bool) async throws {
        try await withPairs(mayUseIOURing: mayUseIOURing) { loop, pairs in
            let senders = pairs.prefix(3).map(\.near)
            var sent = senders.map { _ in Bytes() }
            // Nobody reads, so each sender ends with a write that is cut short.
            while senders.contains(where: { $0.queuedBytes == 0 }) {
                try #require(sent[0].count < 64 << 20)
                for (index, sender) in senders.enumerated() {
                    let piece = Bytes.random(7919)
                    sent[index] += piece
                    sender.output.add(bytes: piece[...])
                    if !sender.sendSoon() { sender.send() }
                }
                await withUnsafeContinuation { turn in loop.atEndOfTurn { turn.resume() } }
            }
            for index in senders.indices {
                let isWhole = try await read(sent[index].count, from: pairs[index].far) == sent[index]
                #expect(isWhole)
            }
        }
    }

    @Test(arguments: [true, false]) func aConnectionThatIsClosedWhileItsInputWaitsGetsNone(mayUseIOURing: Bool)
        async throws
    {
        try await withPairs(mayUseIOURing: mayUseIOURing) { loop, pairs in
            let done = Waiter(on: loop)
            for pair in pairs {
                pair.far.onInput = {
                    for other in pairs { other.far.close() }
                    done.fire()
                    return true
                }
                pair.near.output.add("x")
                pair.near.send()
            }
            #expect(await done.wait(until: loop.now + .seconds(5)))
            for pair in pairs { pair.far.onInput = nil }
            #expect(pairs.count { !$0.far.input.isEmpty } == 1)
        }
    }
}
