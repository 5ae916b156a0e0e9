import CPOSIX

#if os(Linux)
    import CUring
#endif

/// One send or receive that does not wait.
struct Transfer {
    enum Direction { case send, receive }

    let descriptor: Int32
    let buffer: UnsafeMutableRawBufferPointer
    /// The bytes moved, or an `errno` below zero. One that was never tried looks like one that would have waited.
    var result: Int = -Int(EAGAIN)

    /// `recv` and `send` skip the file layer that libuv's `read` and `write` pass through.
    mutating func perform(_ direction: Direction) {
        let count =
            direction == .send
            ? shim_send(descriptor, buffer.baseAddress, buffer.count)
            : shim_receive(descriptor, buffer.baseAddress, buffer.count)
        result = count >= 0 ? count : -Int(shim_errno())
    }
}

#if os(Linux)
    /// Linux's io_uring, used only to make many transfers in one system call. It belongs to the thread that made it.
    final class IORing {
        private let ring: UnsafeMutablePointer<io_uring>

        /// Nil where the kernel is older than 6.1 or forbids it, as container runtimes usually do.
        init?(capacity: Int) {
            let ring = UnsafeMutablePointer<io_uring>.allocate(capacity: 1)
            let flags = IORING_SETUP_SUBMIT_ALL | IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN
            guard io_uring_queue_init(UInt32(capacity), ring, flags) == 0 else {
                ring.deallocate()
                return nil
            }
            self.ring = ring
        }

        deinit {
            io_uring_queue_exit(ring)
            ring.deallocate()
        }

        /// False if the kernel did not take them all. The rest are still in the ring, so it must not be used again.
        func perform(_ direction: Transfer.Direction, _ transfers: inout [Transfer]) -> Bool {
            let flags = Int32(MSG_DONTWAIT)
            for (index, transfer) in transfers.enumerated() {
                guard let entry = io_uring_get_sqe(ring) else { return false }
                let (descriptor, buffer) = (transfer.descriptor, transfer.buffer)
                switch direction {
                case .send: io_uring_prep_send(entry, descriptor, buffer.baseAddress, buffer.count, flags)
                case .receive: io_uring_prep_recv(entry, descriptor, buffer.baseAddress, buffer.count, flags)
                }
                entry.pointee.user_data = UInt64(index)
            }
            let taken = Int(io_uring_submit(ring))
            // Since none waits, each has finished by now.
            var completion: UnsafeMutablePointer<io_uring_cqe>?
            for _ in 0..<max(0, taken) {
                guard io_uring_wait_cqe(ring, &completion) == 0, let completion else { return false }
                transfers[Int(completion.pointee.user_data)].result = Int(completion.pointee.res)
                io_uring_cqe_seen(ring, completion)
            }
            return taken == transfers.count
        }
    }
#else
    final class IORing {
        init?(capacity: Int) { return nil }

        func perform(_ direction: Transfer.Direction, _ transfers: inout [Transfer]) -> Bool { false }
    }
#endif
