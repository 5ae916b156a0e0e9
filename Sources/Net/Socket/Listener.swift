import CPOSIX
import CUV
import Primitives

/// A bound port. Connections wait in the kernel until an `Acceptor` takes them.
package struct Listener: Sendable {
    fileprivate let descriptor: Int32
    /// With the real port, when port 0 was asked for.
    package let endpoint: HostPort

    package init(_ endpoint: HostPort) throws {
        guard let ip = IPAddress(endpoint.host == "localhost" ? "127.0.0.1" : endpoint.host) else {
            throw OperatorError("cannot listen on \(endpoint); give an IP address such as 127.0.0.1 or 0.0.0.0")
        }
        let address = SocketAddress(ip, port: endpoint.port)
        let descriptor = shim_stream_socket(address.family)
        var enabled: Int32 = 1
        setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &enabled, 4)
        setsockopt(descriptor, Int32(IPPROTO_TCP), TCP_NODELAY, &enabled, 4)
        guard address.withPointer({ bind(descriptor, $0, $1) }) == 0, listen(descriptor, 4096) == 0 else {
            let fix =
                shim_errno() == EADDRINUSE ? "stop what uses that port, or choose another" : "choose another address"
            defer { CPOSIX.close(descriptor) }
            throw OperatorError("cannot listen on \(endpoint): \(systemErrorText()); \(fix)")
        }
        self.descriptor = descriptor
        self.endpoint = HostPort(host: endpoint.host, port: SocketAddress { getsockname(descriptor, $0, &$1) }.port)
    }

    /// For a listener that was never handed to a server.
    package func close() { CPOSIX.close(descriptor) }

    package static func raiseDescriptorLimit() { shim_raise_descriptor_limit() }
}

/// A connection that was accepted, and is not yet on a loop.
package struct AcceptedSocket: Sendable {
    let descriptor: Int32
    package let peer: IPAddress

    package func close() { CPOSIX.close(descriptor) }
}

/// Accepts on one loop, so that connections can be dealt evenly to all of them.
package final class Acceptor {
    private let loop: EventLoop
    private let listener: Listener
    private let hasRoom: () -> Bool
    private let deliver: (AcceptedSocket) -> Void
    private let handle: UnsafeMutablePointer<uv_poll_t> = .allocate(capacity: 1)
    private var isClosed: Bool = false

    /// While `hasRoom` is false, connections are left waiting in the kernel.
    package init(
        _ listener: Listener, on loop: EventLoop, hasRoom: @escaping () -> Bool = { true },
        deliver: @escaping (AcceptedSocket) -> Void
    ) {
        self.hasRoom = hasRoom
        self.loop = loop
        self.listener = listener
        self.deliver = deliver
        uv_poll_init(loop.handle, handle, listener.descriptor)
        handle.pointee.data = Unmanaged.passRetained(self).toOpaque()
        watch()
    }

    private func watch() {
        guard !isClosed else { return }
        uv_poll_start(handle, Int32(UV_READABLE.rawValue)) { handle, _, _ in
            owner(handle, as: Acceptor.self).accept(atMost: 64)
        }
    }

    private func accept(atMost limit: Int) {
        for _ in 0..<limit {
            guard hasRoom() else { return pause(for: .milliseconds(2)) }
            var descriptor: Int32 = -1
            let address = SocketAddress { descriptor = CPOSIX.accept(listener.descriptor, $0, &$1) }
            guard descriptor >= 0, let peer = address.address else {
                if [EMFILE, ENFILE, ENOBUFS, ENOMEM].contains(shim_errno()) { pause(for: .milliseconds(50)) }
                return
            }
            deliver(AcceptedSocket(descriptor: descriptor, peer: peer))
        }
    }

    /// With no room the port stays readable, and watching it would spin.
    private func pause(for span: TimeSpan) {
        uv_poll_stop(handle)
        loop.spawn { [self] in
            await loop.sleep(span)
            watch()
        }
    }

    /// Takes what is already waiting, which closing the port would reset, and then closes it.
    package func close() {
        guard !isClosed else { return }
        accept(atMost: 4096)
        isClosed = true
        closeAndRelease(handle)
        listener.close()
    }
}
