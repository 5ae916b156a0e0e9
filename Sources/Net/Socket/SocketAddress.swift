import CPOSIX
import CUV
import Primitives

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
