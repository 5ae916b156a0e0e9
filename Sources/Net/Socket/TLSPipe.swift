import CTLS
import Primitives

/// OpenSSL's way to the socket: a BIO that reads from the loop's buffer and writes to one of ours.
///
/// OpenSSL's memory BIOs would copy all input, and keep their largest size for as long as the connection lasts.
final class TLSPipe {
    /// What OpenSSL wants sent.
    let output: OutputBuffer = OutputBuffer()
    /// How many bytes OpenSSL asked for when there last were none.
    private(set) var wanted: Int = 0
    private var input: UnsafeRawBufferPointer = UnsafeRawBufferPointer(start: nil, count: 0)

    var unread: Int { input.count }

    /// A BIO that must be freed before this pipe is.
    func makeBIO() -> OpaquePointer? {
        guard let bio = BIO_new(Self.method) else { return nil }
        BIO_set_data(bio, Unmanaged.passUnretained(self).toOpaque())
        BIO_set_init(bio, 1)
        return bio
    }

    /// Lets OpenSSL read `bytes` during `body`. What it leaves is dropped.
    @inline(__always) func lend<Value>(_ bytes: UnsafeRawBufferPointer, during body: () -> Value) -> Value {
        input = bytes
        defer { input = UnsafeRawBufferPointer(start: nil, count: 0) }
        return body()
    }

    private func read(into buffer: UnsafeMutableRawBufferPointer) -> Int {
        let bytes = input
        let count = min(buffer.count, bytes.count)
        if count == 0 { wanted = buffer.count }
        buffer.copyMemory(from: UnsafeRawBufferPointer(rebasing: bytes[..<count]))
        input = UnsafeRawBufferPointer(rebasing: bytes[count...])
        return count
    }

    private static func withPipe<Value>(of bio: OpaquePointer?, _ body: (TLSPipe) -> Value) -> Value {
        Unmanaged<TLSPipe>.fromOpaque(BIO_get_data(bio))._withUnsafeGuaranteedRef(body)
    }

    nonisolated(unsafe) private static let method: OpaquePointer? = {
        let method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "pipe")
        BIO_meth_set_read(method) { bio, start, room in
            let buffer = UnsafeMutableRawBufferPointer(start: start, count: Int(room))
            let count = TLSPipe.withPipe(of: bio) { $0.read(into: buffer) }
            let retry = BIO_FLAGS_READ | BIO_FLAGS_SHOULD_RETRY
            if count > 0 { BIO_clear_flags(bio, retry) } else { BIO_set_flags(bio, retry) }
            return count > 0 ? Int32(count) : -1
        }
        BIO_meth_set_write(method) { bio, start, count in
            let bytes = UnsafeRawBufferPointer(start: start, count: Int(count))
            TLSPipe.withPipe(of: bio) { $0.output.add(unsafe: bytes) }
            return count
        }
        BIO_meth_set_ctrl(method) { _, command, _, _ in command == BIO_CTRL_FLUSH ? 1 : 0 }
        return method
    }()
}
