import CPOSIX
import CUV
import Primitives

/// Why a connection could not be made or used.
package enum SocketError: Error, Equatable, CustomStringConvertible {
    case closed
    case timedOut
    case failed(String)

    init(code: Int32) { self = .failed(String(cString: uv_strerror(code))) }

    package var description: String {
        switch self {
        case .closed: "the connection closed"
        case .timedOut: "timed out"
        case .failed(let why): why
        }
    }
}

/// An address and port in the form that socket calls take.
struct SocketAddress {
    private var storage: sockaddr_storage = sockaddr_storage()

    init(_ address: IPAddress, port: Int) {
        withUnsafeMutableBytes(of: &storage) { raw in
            let base = raw.baseAddress
            _ =
                address.bytes.count == 4
                ? uv_ip4_addr(address.description, Int32(port), base?.assumingMemoryBound(to: sockaddr_in.self))
                : uv_ip6_addr(address.description, Int32(port), base?.assumingMemoryBound(to: sockaddr_in6.self))
        }
    }

    /// Lets a system call fill the address in.
    init(filledBy call: (UnsafeMutablePointer<sockaddr>, inout socklen_t) -> Void) {
        var length = socklen_t(MemoryLayout<sockaddr_storage>.size)
        withUnsafeMutablePointer(to: &storage) {
            $0.withMemoryRebound(to: sockaddr.self, capacity: 1) { call($0, &length) }
        }
    }

    var family: Int32 { Int32(storage.ss_family) }
    var port: Int { withUnsafeBytes(of: storage) { Int($0[2]) << 8 | Int($0[3]) } }
    var address: IPAddress? {
        withUnsafeBytes(of: storage) { IPAddress(bytes: Bytes(family == AF_INET ? $0[4..<8] : $0[8..<24])) }
    }

    func withPointer<Value>(_ body: (UnsafePointer<sockaddr>, socklen_t) -> Value) -> Value {
        let length = socklen_t(family == AF_INET ? MemoryLayout<sockaddr_in>.size : MemoryLayout<sockaddr_in6>.size)
        return withUnsafePointer(to: storage) {
            $0.withMemoryRebound(to: sockaddr.self, capacity: 1) { body($0, length) }
        }
    }
}

extension EventLoop {
    /// Looks a name up on libuv's thread pool, IPv4 first. The result is never empty.
    package func resolve(_ host: String, until deadline: Deadline) async throws -> [IPAddress] {
        if let literal = IPAddress(host) { return [literal] }
        let lookup = Lookup(on: self)
        try lookup.start(host, on: self)
        guard await lookup.done.wait(until: deadline) else { throw SocketError.failed("looking up \(host) timed out") }
        guard !lookup.found.isEmpty else { throw SocketError.failed("the name \(host) does not resolve") }
        return lookup.found.sorted { $0.bytes.count < $1.bytes.count }
    }
}

private final class Lookup {
    let done: Signal
    var found: [IPAddress] = []

    init(on loop: EventLoop) { done = Signal(on: loop) }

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
    }

    private func collect(_ first: UnsafeMutablePointer<addrinfo>?) {
        var next = first
        while let entry = next?.pointee {
            let address = SocketAddress { into, _ in memcpy(into, entry.ai_addr, Int(entry.ai_addrlen)) }.address
            if let address, !found.contains(address) { found.append(address) }
            next = entry.ai_next
        }
        done.fire()
    }
}
