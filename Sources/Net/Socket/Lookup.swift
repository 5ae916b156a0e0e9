import CPOSIX
import CUV
import Primitives

extension EventLoop {
    /// Looks a name up on libuv's thread pool, IPv4 first. The result is never empty.
    package func resolve(_ host: String, until deadline: Deadline) async throws -> [IPAddress] {
        if let literal = IPAddress(host) { return [literal] }
        let lookup = Lookup(on: self)
        try lookup.start(host, on: self)
        guard await lookup.done.wait(until: deadline) else {
            lookup.cancel()
            throw SocketError.failed("looking up \(host) timed out")
        }
        guard !lookup.found.isEmpty else { throw SocketError(diagnosing: "the name \(host) does not resolve") }
        return lookup.found.sorted { $0.bytes.count < $1.bytes.count }
    }
}

private final class Lookup {
    let done: Waiter
    var found: [IPAddress] = []
    private var unfinished: UnsafeMutableRawPointer?

    init(on loop: EventLoop) { done = Waiter(on: loop) }

    func start(_ host: String, on loop: EventLoop) throws {
        let request = UnsafeMutablePointer<uv_getaddrinfo_t>.allocate(capacity: 1)
        let finish: uv_getaddrinfo_cb = { request, _, first in
            guard let request else { return }
            Unmanaged<Lookup>.fromOpaque(request.pointee.data).takeRetainedValue().collect(first)
            uv_freeaddrinfo(first)
            request.deallocate()
        }
        let status = uv_getaddrinfo(loop.handle, request, finish, host, nil, nil)
        guard status == 0 else {
            request.deallocate()
            throw SocketError(code: status)
        }
        request.pointee.data = Unmanaged.passRetained(self).toOpaque()
        unfinished = UnsafeMutableRawPointer(request)
    }

    /// The pool has four threads, so while a resolver hangs, abandoned lookups would queue without end.
    func cancel() { if let unfinished { uv_cancel(unfinished.assumingMemoryBound(to: uv_req_t.self)) } }

    private func collect(_ first: UnsafeMutablePointer<addrinfo>?) {
        unfinished = nil
        var next = first
        while let entry = next?.pointee {
            let address = SocketAddress { into, _ in memcpy(into, entry.ai_addr, Int(entry.ai_addrlen)) }.address
            if let address, !found.contains(address) { found.append(address) }
            next = entry.ai_next
        }
        done.fire()
    }
}
