/// Gathers the receives, or the sends, of one loop's sockets, so that a system call serves many of them.
final class SocketBatch {
    private static let capacity: Int = 16
    static let bufferSize: Int = 64 << 10
    /// Buffers that began a power of two apart would compete for the same few lines of the processor's cache.
    private static let stride: Int = bufferSize + 1088

    private let memory: UnsafeMutableRawPointer = .allocate(byteCount: capacity * stride, alignment: 64)
    private var ring: IORing?
    private var readable: [TCPSocket] = []
    private var sending: [TCPSocket] = []
    private var transfers: [Transfer] = []

    deinit { memory.deallocate() }

    /// Call it on the loop's thread. Without a ring, each transfer is a system call.
    func openRing() { ring = IORing(capacity: Self.capacity) }

    var hasRing: Bool { ring != nil }

    private var nextBuffer: UnsafeMutableRawBufferPointer { buffer(transfers.count) }

    private func buffer(_ number: Int) -> UnsafeMutableRawBufferPointer {
        UnsafeMutableRawBufferPointer(start: memory + number * Self.stride, count: Self.bufferSize)
    }

    /// True once it is full, which calls for `receive`.
    func add(readable socket: TCPSocket) -> Bool {
        readable.append(socket)
        return readable.count == Self.capacity
    }

    /// Reads from the readable sockets, and hands each what it got.
    func receive() {
        defer { readable.removeAll(keepingCapacity: true) }
        // Since it was added, a socket may have been paused, or closed and its descriptor given to another.
        guard hasRing else {
            // One buffer serves them all, and stays in the processor's cache.
            for socket in readable where socket.takeReadiness() {
                var transfer = Transfer(descriptor: socket.descriptor, buffer: buffer(0))
                transfer.perform(.receive)
                socket.received(transfer)
            }
            return
        }
        readable.removeAll { !$0.takeReadiness() }
        for socket in readable { transfers.append(Transfer(descriptor: socket.descriptor, buffer: nextBuffer)) }
        perform(.receive)
        for index in readable.indices { readable[index].received(transfers[index]) }
        transfers.removeAll(keepingCapacity: true)
    }

    /// Copies `bytes`, unless they are better sent at once. Nothing may touch the socket again before `send`.
    func add(_ bytes: UnsafeRawBufferPointer, for socket: TCPSocket) -> Bool {
        guard hasRing, bytes.count <= Self.bufferSize else { return false }
        let copy = UnsafeMutableRawBufferPointer(rebasing: nextBuffer[..<bytes.count])
        copy.copyMemory(from: bytes)
        sending.append(socket)
        transfers.append(Transfer(descriptor: socket.descriptor, buffer: copy))
        if sending.count == Self.capacity { send() }
        return true
    }

    func send() {
        perform(.send)
        for index in sending.indices { sending[index].sent(transfers[index]) }
        sending.removeAll(keepingCapacity: true)
        transfers.removeAll(keepingCapacity: true)
    }

    private func perform(_ direction: Transfer.Direction) {
        if transfers.count > 1, let ring {
            if !ring.perform(direction, &transfers) { self.ring = nil }
        } else {
            for index in transfers.indices { transfers[index].perform(direction) }
        }
    }
}
