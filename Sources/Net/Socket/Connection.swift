import Primitives

/// A TCP connection, with or without TLS. One task may read while another writes. It must be closed.
package final class Connection: SocketDelegate {
    /// Reading stops while this much is unread, which is what slows a fast sender down.
    private static let inputLimit: Int = 64 << 10

    private static let smallOutput: Int = 8 << 10
    /// What is held is told in whole steps of this size, so that ordinary requests cause no call.
    package static let heldStep: Int = 8 << 10

    package let loop: EventLoop
    /// What has arrived and is not yet consumed.
    package var input: ByteSlice = .nothing
    /// What `send` will send.
    package let output: OutputBuffer = OutputBuffer()
    /// Why nothing more will arrive; nil while the connection is open.
    package private(set) var endCause: SocketError?
    package var onEnd: (() -> Void)?
    /// Offered new input before the reader is woken. True if it has dealt with all of it.
    package var onInput: (() -> Bool)?
    /// Called when a queued write has left.
    package var onDrain: (() -> Void)?
    /// Called once the descriptor is free again.
    package var onClose: (() -> Void)?
    /// Told by how much the memory held for the peer has changed: unread input, unsent output, what TLS needs,
    /// `heldByProtocol` and what has been charged.
    package var onHeldChange: ((Int) -> Void)? {
        didSet { reportedHeld = 0 }
    }
    /// What the protocol on this connection holds for the peer. It counts from the next `reportHeld`.
    package var heldByProtocol: Int = 0

    private let socket: TCPSocket
    private let readable: Waiter
    private let writable: Waiter
    private var writeFailure: SocketError?
    private var tls: TLSSession?
    private var isSendDue: Bool = false
    private var reportedHeld: Int = 0
    private var heldByTLS: Int = 0
    private var charged: Int = 0

    private init(on loop: EventLoop) {
        self.loop = loop
        socket = TCPSocket(on: loop)
        readable = Waiter(on: loop, keepsTimer: true)
        writable = Waiter(on: loop)
        socket.delegate = self
    }

    package convenience init(_ accepted: AcceptedSocket, on loop: EventLoop) {
        self.init(on: loop)
        if socket.adopt(accepted) { socket.setReading(true) } else { close() }
    }

    /// Connects, and with `tls` checks that the peer is `endpoint.host`. Closing what `onStart` is given ends the attempt.
    package static func open(
        _ endpoint: HostPort, at address: IPAddress, tls: TLSClient?, on loop: EventLoop, until deadline: Deadline,
        onStart: (Connection) -> Void = { _ in }
    ) async throws -> Connection {
        let connection = Connection(on: loop)
        onStart(connection)
        do {
            try connection.socket.connect(to: SocketAddress(address, port: endpoint.port))
            guard await connection.writable.wait(until: deadline) else { throw SocketError.timedOut }
            if let failure = connection.writeFailure { throw failure }
            connection.socket.setReading(true)
            if let tls { try await connection.secure(with: tls.session(host: endpoint.host), until: deadline) }
            return connection
        } catch {
            connection.close()
            throw error
        }
    }

    /// Connects to the first of the host's addresses that answers.
    package static func open(
        _ endpoint: HostPort, tls: TLSClient? = nil, on loop: EventLoop, until deadline: Deadline
    ) async throws -> Connection {
        var failure: any Error = SocketError.timedOut
        for address in try await loop.resolve(endpoint.host, until: deadline) where loop.now < deadline {
            do { return try await open(endpoint, at: address, tls: tls, on: loop, until: deadline) } catch {
                if error as? SocketError == .exhausted { throw error }
                failure = error
            }
        }
        throw failure
    }

    /// Runs the TLS handshake. Bytes that have already arrived are its beginning.
    package func secure(with session: TLSSession, until deadline: Deadline) async throws {
        tls = session
        // A client begins unasked. A server's buffers are not made until it has something to read.
        if !input.isEmpty || !session.isServer { exchange(&input, with: []).withUnsafeBytes(received) }
        while !session.isEstablished { try await receive(until: deadline) }
    }

    package var isSecure: Bool { tls != nil }
    /// The peer broke the rules of TLS, or no terms could be agreed.
    package var hasFailedTLS: Bool { tls?.hasFailed == true }
    /// The certificate whose key the client has proved to hold. Nothing else about it is checked yet.
    package var clientCertificate: ClientCertificate? { tls?.clientCertificate }
    /// This side has closed it.
    package var isClosed: Bool { socket.isClosed }

    /// Has the kernel probe a silent connection, so that nothing on the way forgets it.
    package func keepAlive(after silence: TimeSpan) { socket.keepAlive(after: silence) }

    /// Calls `onHeldChange` if there is news.
    package func reportHeld() {
        // A slice keeps the consumed part of its buffer too.
        let range = input.indices
        let unread = range.isEmpty ? 0 : range.count + min(range.lowerBound, Self.inputLimit)
        let held = (unread + socket.heldBytes + heldByTLS + heldByProtocol + charged) / Self.heldStep * Self.heldStep
        guard case let change = held - reportedHeld, change != 0 else { return }
        reportedHeld = held
        onHeldChange?(change)
    }

    /// Counts a change in what is held elsewhere for the peer. A small one waits for the next `reportHeld`.
    /// False once the connection is closed, as for want of room.
    package func charge(_ change: Int) -> Bool {
        charged += change
        if abs(change) >= Self.heldStep { reportHeld() }
        return !socket.isClosed
    }

    // MARK: Reading

    /// Counts what is left of a large buffer, or lets go of it, since an empty slice would keep it.
    @inline(__always) package func settleInput() {
        guard case let range = input.indices, range.upperBound >= Self.heldStep else { return }
        if range.isEmpty { input = .nothing }
        reportHeld()
    }

    /// Waits for news: more input, the end, or `interrupt`. False when the deadline came first.
    /// Throws if the connection has already ended. With `settling`, the caller will call `settleInput` before it waits
    /// again, so input that takes no waiting need not be counted in and out.
    @inline(__always)
    package func awaitInput(until deadline: Deadline, settling: Bool = false) async throws -> Bool {
        if let endCause { throw endCause }
        let hasMore = socket.mayReceiveAtOnce && receiveAtOnce()
        if hasMore, settling { return true }
        if !hasMore { keepReading() }
        reportHeld()
        // There may have been no room for what it holds.
        if let endCause { throw endCause }
        if hasMore { return true }
        return await readable.wait(until: deadline)
    }

    private func receiveAtOnce() -> Bool {
        guard input.isEmpty, tls == nil, onInput == nil, let more = socket.receiveAtOnce() else { return false }
        input = more[...]
        socket.setReading(!isInputFull)
        return true
    }

    /// Reading has stopped, and more may wait in the kernel.
    package var isInputFull: Bool { input.count >= Self.inputLimit }

    /// Lets input gather in the kernel for a while, and then takes it in one read.
    package func pauseReading(for span: TimeSpan) async {
        if endCause == nil { socket.setReading(false) }
        await loop.sleep(span)
        guard !isInputFull else { return }
        _ = try? await awaitInput(until: loop.now + .milliseconds(2))
    }

    /// Undoes a pause for back-pressure, and lets go of a buffer that has been consumed.
    package func keepReading() {
        if input.isEmpty { input = .nothing }
        if endCause == nil { socket.setReading(true) }
    }

    /// The peer ended the stream on purpose. Under TLS, anyone on the way could have sent a bare FIN.
    package var hasEndedCleanly: Bool {
        endCause == .closed && !socket.isClosed && tls?.hasReceivedCloseNotify != false
    }

    /// As `awaitInput`, with a missed deadline as an error.
    package func receive(until deadline: Deadline) async throws {
        guard try await awaitInput(until: deadline) else { throw SocketError.timedOut }
    }

    /// Wakes the reader, so that it looks at its state again.
    package func interrupt() { readable.fire() }

    func received(_ bytes: UnsafeRawBufferPointer) {
        var hasNews = false
        if let tls {
            let cause = tls.decrypt(bytes, into: &input)
            tls.takeCiphertext { transmit($0, in: nil) }
            // A peer can provoke alerts, and read none of them.
            hasNews = exchange(&heldByTLS, with: tls.heldBytes) != tls.heldBytes || socket.heldBytes > 0
            if let cause {
                reportHeld()
                return ended(cause)
            }
        } else {
            input.add(bytes)
        }
        let range = input.indices
        if range.count >= Self.inputLimit { socket.setReading(false) }
        if onInput?() != true { readable.fire() }
        if hasNews || range.upperBound >= Self.heldStep { reportHeld() }
    }

    func ended(_ cause: SocketError) {
        guard endCause == nil else { return }
        endCause = cause
        socket.setReading(false)
        readable.fire()
        readable.dropTimer()
        onEnd.take()?()
    }

    // MARK: Writing

    package var queuedBytes: Int { socket.queuedBytes }

    /// Sends `output` without waiting. A failure shows in the next `flush`.
    package func send() { send(in: nil) }

    private func send(in batch: SocketBatch?) {
        guard !output.isEmpty else { return }
        output.withUnsafeBytes { send($0, in: batch) }
        // An idle connection keeps only a small buffer.
        output.removeAll(keepingCapacityUpTo: 4096)
    }

    private func send(_ plain: UnsafeRawBufferPointer, in batch: SocketBatch?) {
        guard let tls else { return transmit(plain, in: batch) }
        tls.encrypt(plain)
        tls.takeCiphertext { transmit($0, in: batch) }
    }

    /// Adds to `output`. A large piece with nothing before it leaves at once instead, which spares copying it.
    package func write(_ piece: ByteSlice) {
        guard piece.count > Self.smallOutput, output.isEmpty else { return output.add(bytes: piece) }
        piece.withUnsafeBytes { send($0, in: nil) }
    }

    /// Leaves a little `output` for the end of the loop's turn. Writes that leave together wake their readers less
    /// often. False if the peer is behind or gone, which calls for `flush`.
    package func sendSoon() -> Bool {
        guard output.count <= Self.smallOutput, writeFailure == nil, socket.queuedBytes == 0 else { return false }
        if !isSendDue { loop.sendAtEndOfTurn(self) }
        isSendDue = true
        return true
    }

    func sendDue(in batch: SocketBatch) {
        isSendDue = false
        send(in: batch)
    }

    /// Sends `output`, and waits until the kernel has it. `sendTimeout` is how long the peer may take nothing.
    package func flush(sendTimeout: TimeSpan) async throws {
        send()
        reportHeld()
        while writeFailure == nil, case let before = socket.queuedBytes, before > 0 {
            guard await writable.wait(until: loop.now + sendTimeout) || socket.queuedBytes < before else {
                throw SocketError.timedOut
            }
        }
        if let writeFailure { throw writeFailure }
    }

    private func transmit(_ bytes: UnsafeRawBufferPointer, in batch: SocketBatch?) {
        guard !bytes.isEmpty, writeFailure == nil else { return }
        do { try socket.write(bytes, in: batch) } catch { wrote(failure: error as? SocketError ?? .closed) }
    }

    func wrote(failure: SocketError?) {
        writeFailure = writeFailure ?? failure
        writable.fire()
        guard failure == nil else { return }
        onDrain?()
        reportHeld()
    }

    // MARK: Closing

    /// Ends the sending direction.
    package func shutDown() {
        send()
        tls?.closeNotify()
        tls?.takeCiphertext { transmit($0, in: nil) }
        socket.shutDown()
    }

    /// Closes without losing the reply: unread input would make the kernel reset the connection. So input is discarded
    /// until the peer closes or passes `limit`.
    package func closeGracefully(discarding limit: DiscardLimit = .brief) async {
        shutDown()
        let end = loop.now + limit.time
        var discarded = 0
        repeat {
            discarded += input.count
            input = .nothing
            guard discarded <= limit.bytes, loop.now < end else { break }
        } while (try? await awaitInput(until: min(end, loop.now + limit.silence))) == true
        close()
    }

    /// With `reset`, the peer sees a failure and not an end.
    package func close(reset: Bool = false) {
        // A callback holds its owner, which holds this. One that was set after the end has never been taken.
        defer { onEnd = nil }
        onDrain = nil
        onHeldChange = nil
        guard !socket.isClosed else { return }
        socket.close(reset: reset)
        wrote(failure: .closed)
        ended(.closed)
        onClose.take()?()
    }
}

extension ArraySlice where Element == UInt8 {
    /// Appending to an empty slice takes a slow, general path.
    @inline(__always) mutating func add(_ bytes: UnsafeRawBufferPointer) {
        if isEmpty { self = Bytes(bytes)[...] } else { append(contentsOf: bytes) }
    }
}

/// How much unwanted input is taken so that its sender gets to read the answer.
package struct DiscardLimit: Sendable {
    package var bytes: Int
    package var time: TimeSpan
    /// How long the sender may send nothing.
    package var silence: TimeSpan

    /// For what was already on its way.
    package static let brief: DiscardLimit = DiscardLimit(bytes: .max, time: .seconds(2), silence: .seconds(2))
    /// For a client that writes its whole body before it reads.
    package static let upload: DiscardLimit = DiscardLimit(bytes: 64 << 20, time: .minutes(1), silence: .seconds(5))
}
