import CPOSIX
import Synchronization

/// A second run of this program, for work that may hang or crash. It has no input or output but its channel, and no
/// signal but SIGKILL ends it.
package struct HelperProcess: Sendable {
    package let channel: HelperChannel
    private let id: pid_t

    package init(command: String) throws {
        // The link still leads to this very binary after an upgrade has replaced its file.
        let program = File.exists("/proc/self/exe") ? "/proc/self/exe" : CommandLine.arguments[0]
        var descriptor: Int32 = -1
        id = shim_spawn_helper(program, command, &descriptor)
        guard id > 0 else { throw OperatorError("cannot start a process: \(systemErrorText())") }
        channel = HelperChannel(descriptor: descriptor)
    }

    /// To be called once. It blocks until the process is gone.
    package func end() {
        kill(id, SIGKILL)
        while waitpid(id, nil, 0) < 0, shim_errno() == EINTR {}
    }
}

/// Lines of JSON between a helper and the process that started it. Any thread may send, and one receives.
package final class HelperChannel: Sendable {
    private static let maximumLine: Int = 65536

    private let descriptor: Int32
    private let sending: Mutex<Void> = Mutex(())
    private let unread: Mutex<Bytes> = Mutex([])

    fileprivate init(descriptor: Int32) { self.descriptor = descriptor }

    /// The helper's own end. Whatever else it inherited is closed.
    package static func toParent() -> HelperChannel { HelperChannel(descriptor: shim_helper_descriptor()) }

    deinit { close(descriptor) }

    /// Never waits. A message that does not fit ends the channel, which the receivers then notice.
    package func send(_ message: JSON) {
        let line = message.encoded + [10]
        sending.withLock { _ in
            guard CPOSIX.send(descriptor, line, line.count, Int32(MSG_NOSIGNAL | MSG_DONTWAIT)) != line.count else {
                return
            }
            shutdown(descriptor, Int32(SHUT_RDWR))
        }
    }

    /// The next message; nil if none came in time. Throws when the other process has gone.
    package func receive(within timeout: TimeSpan) throws -> JSON? {
        try unread.withLock { unread in
            while true {
                if let end = unread.firstIndex(of: 10) {
                    defer { unread.removeFirst(end + 1) }
                    return try JSON(parsing: Bytes(unread[..<end]))
                }
                var watched = pollfd(fd: descriptor, events: Int16(POLLIN), revents: 0)
                let ready = poll(&watched, 1, Int32(timeout.milliseconds))
                if ready < 0, shim_errno() == EINTR { continue }
                guard ready != 0 else { return nil }
                var piece = Bytes(zeros: 4096)
                let count = read(descriptor, &piece, 4096)
                guard count > 0, unread.count < Self.maximumLine else { throw OperatorError("the helper has ended") }
                unread += piece.prefix(count)
            }
        }
    }
}
