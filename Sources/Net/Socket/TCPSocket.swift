import CPOSIX
import CUV
import Primitives

/// What a socket tells its owner.
protocol SocketDelegate: AnyObject {
    func received(_ bytes: UnsafeRawBufferPointer)
    /// Nothing more will arrive.
    func ended(_ cause: SocketError)
    /// A queued write or the connection attempt has finished.
    func wrote(failure: SocketError?)
}

/// libuv's TCP handle. It keeps itself and its delegate alive until `close`.
final class TCPSocket {
    /// About 200 microseconds' worth, after which other sockets have their turn.
    private static let longestBurst: Int = 7

    var delegate: (any SocketDelegate)?
    private(set) var isClosed: Bool = false
    /// The memory of the queued writes. Each is kept whole until its last byte has left.
    private(set) var heldBytes: Int = 0
    private var isReading: Bool = false
    /// libuv watches it. That ends only once it is ready and not wanted, since most pauses are over before then.
    private var isWatched: Bool = false
    /// It is among the readable sockets of the loop's batch.
    private var isReady: Bool = false
    /// How many more reads may go past the loop, while each finds as much as it can take.
    private var burst: Int = 0
    private let loop: EventLoop
    private let handle: UnsafeMutablePointer<uv_tcp_t> = .allocate(capacity: 1)
    private var stream: UnsafeMutablePointer<uv_stream_t> {
        UnsafeMutableRawPointer(handle).assumingMemoryBound(to: uv_stream_t.self)
    }

    init(on loop: EventLoop) {
        self.loop = loop
        uv_tcp_init(loop.handle, handle)
        handle.pointee.data = Unmanaged.passRetained(self).toOpaque()
    }

    /// It has its listener's `TCP_NODELAY`.
    func adopt(_ accepted: AcceptedSocket) -> Bool {
        guard uv_tcp_open(handle, accepted.descriptor) == 0 else {
            accepted.close()
            return false
        }
        return true
    }

    func connect(to address: SocketAddress) throws {
        uv_tcp_nodelay(handle, 1)
        let request = UnsafeMutablePointer<uv_connect_t>.allocate(capacity: 1)
        let status = address.withPointer { pointer, _ in
            uv_tcp_connect(request, handle, pointer) { request, status in
                owner(request?.pointee.handle, as: TCPSocket.self).finishedWrite(status)
                request?.deallocate()
            }
        }
        guard status == 0 else {
            request.deallocate()
            // Over IPv6 the same code also means that the machine has no such address.
            let hasNoPort = status == UV_EADDRNOTAVAIL.rawValue && address.family == AF_INET
            throw hasNoPort ? SocketError.exhausted : SocketError(code: status)
        }
    }

    func keepAlive(after silence: TimeSpan) { if !isClosed { uv_tcp_keepalive(handle, 1, UInt32(silence.seconds)) } }

    func setReading(_ wanted: Bool) {
        isReading = wanted
        guard wanted, !isWatched, !isClosed else { return }
        isWatched = true
        // Given no buffer, libuv only says that the socket is ready.
        let allocate: uv_alloc_cb = { _, _, buffer in buffer?.pointee = uv_buf_init(nil, 0) }
        uv_read_start(stream, allocate) { handle, _, _ in withOwner(handle, as: TCPSocket.self) { $0.becameReady() } }
    }

    private func becameReady() {
        guard isReading else {
            isWatched = false
            uv_read_stop(stream)
            return
        }
        guard !isReady else { return }
        isReady = true
        if loop.batch.add(readable: self) { loop.receive() }
    }

    /// Whether it still wants to be read.
    func takeReadiness() -> Bool {
        isReady = false
        return isReading && !isClosed
    }

    func received(_ transfer: Transfer) {
        burst = transfer.result == transfer.buffer.count ? Self.longestBurst : 0
        if transfer.result > 0 {
            delegate?.received(UnsafeRawBufferPointer(start: transfer.buffer.baseAddress, count: transfer.result))
        } else if transfer.result == 0 {
            delegate?.ended(.closed)
        } else {
            receiveFailed(Int32(-transfer.result))
        }
    }

    /// The kernel tells a reset only once. The next read would take it for a clean end.
    private func receiveFailed(_ code: Int32) {
        if code != EAGAIN, code != EINTR { delegate?.ended(SocketError(code: uv_translate_sys_error(code))) }
    }

    var mayReceiveAtOnce: Bool { burst > 0 }

    /// More of a fast stream, read with no wait and no copy. Nil leaves the socket to the loop.
    func receiveAtOnce() -> Bytes? {
        guard mayReceiveAtOnce, !isClosed else { return nil }
        let size = SocketBatch.bufferSize
        var result = 0
        let bytes = Bytes(unsafeUninitializedCapacity: size) { room, count in
            var transfer = Transfer(
                descriptor: descriptor,
                buffer: UnsafeMutableRawBufferPointer(rebasing: UnsafeMutableRawBufferPointer(room)[..<size]))
            transfer.perform(.receive)
            (result, count) = (transfer.result, max(0, transfer.result))
        }
        if result < 0 { receiveFailed(Int32(-result)) }
        burst = bytes.count == size ? burst - 1 : 0
        // A short read must not hold memory that nobody counts.
        return bytes.isEmpty ? nil : bytes.count == size ? bytes : bytes.withSpan { Bytes(copying: $0) }
    }

    var descriptor: uv_os_fd_t {
        var descriptor: uv_os_fd_t = -1
        uv_fileno(UnsafeRawPointer(handle).assumingMemoryBound(to: uv_handle_t.self), &descriptor)
        return descriptor
    }

    /// Bytes that the kernel has not taken yet.
    var queuedBytes: Int { isClosed ? 0 : handle.pointee.write_queue_size }

    /// Hands the kernel what it will take now, or when `batch` is sent, and queues the rest.
    func write(_ bytes: UnsafeRawBufferPointer, in batch: SocketBatch?) throws {
        guard !isClosed else { throw SocketError.closed }
        if queuedBytes == 0, batch?.add(bytes, for: self) == true { return }
        // A failure shows again in the queue.
        let sent = queuedBytes > 0 ? 0 : max(0, shim_send(descriptor, bytes.baseAddress, bytes.count))
        if sent < bytes.count { try queue(UnsafeRawBufferPointer(rebasing: bytes[sent...])) }
    }

    func sent(_ transfer: Transfer) {
        guard transfer.result < transfer.buffer.count else { return }
        do { try queue(UnsafeRawBufferPointer(rebasing: transfer.buffer[max(0, transfer.result)...])) } catch {
            delegate?.wrote(failure: error)
        }
    }

    /// The request and its copy of the bytes share one allocation.
    private func queue(_ bytes: UnsafeRawBufferPointer) throws(SocketError) {
        let offset = MemoryLayout<uv_write_t>.stride
        let block = UnsafeMutableRawBufferPointer.allocate(byteCount: offset + bytes.count, alignment: 16)
        UnsafeMutableRawBufferPointer(rebasing: block[offset...]).copyMemory(from: bytes)
        var buffer = Self.buffer(block.baseAddress?.advanced(by: offset), bytes.count)
        let request = block.baseAddress?.bindMemory(to: uv_write_t.self, capacity: 1)
        request?.pointee.data = UnsafeMutableRawPointer(bitPattern: block.count)
        let status = uv_write(request, stream, &buffer, 1) { request, status in
            let socket = owner(request?.pointee.handle, as: TCPSocket.self)
            socket.heldBytes -= Int(bitPattern: request?.pointee.data)
            socket.finishedWrite(status)
            UnsafeMutableRawPointer(request)?.deallocate()
        }
        guard status == 0 else {
            block.deallocate()
            throw SocketError(code: status)
        }
        heldBytes += block.count
    }

    private static func buffer(_ base: UnsafeMutableRawPointer?, _ count: Int) -> uv_buf_t {
        uv_buf_init(base?.assumingMemoryBound(to: CChar.self), UInt32(count))
    }

    private func finishedWrite(_ status: Int32) {
        delegate?.wrote(failure: status < 0 ? SocketError(code: status) : nil)
    }

    /// Ends the sending direction once what is queued has gone.
    func shutDown() {
        guard !isClosed else { return }
        let request = UnsafeMutablePointer<uv_shutdown_t>.allocate(capacity: 1)
        if uv_shutdown(request, stream, { request, _ in request?.deallocate() }) != 0 { request.deallocate() }
    }

    func close(reset: Bool) {
        guard !isClosed else { return }
        isClosed = true
        delegate = nil
        if !reset || uv_tcp_close_reset(handle, releaseHandle) != 0 { closeAndRelease(handle) }
    }
}
