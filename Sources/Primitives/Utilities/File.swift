import CPOSIX

/// A failure whose message is written for the operator: the cause and, where one is known, the fix.
package struct OperatorError: Error, Equatable, CustomStringConvertible {
    package let description: String

    package init(_ description: String) { self.description = description }
}

/// The reader has gone, as `head` does once it has enough.
package struct BrokenPipe: Error, CustomStringConvertible {
    package let path: String

    package var description: String { "cannot write \(path): Broken pipe" }
}

/// The words for the last failed system call.
package func systemErrorText() -> String { String(cString: strerror(shim_errno())) }

package func environmentVariable(_ name: String) -> String? { getenv(name).map { String(cString: $0) } }

/// The name of the account that this process runs as.
package func systemUserName() -> String? { getpwuid(getuid()).map { String(cString: $0.pointee.pw_name) } }

/// The name of this machine, or of its container.
package func systemHostName() -> String {
    var name = [CChar](repeating: 0, count: 256)
    gethostname(&name, name.count - 1)
    return name.prefix { $0 != 0 }.map(UInt8.init(truncatingIfNeeded:)).text
}

/// An open file. All calls block, so none is made on an event loop that serves requests.
package final class File: Sendable {
    package static let standardInput: File = File(descriptor: 0, path: "standard input")
    package static let standardOutput: File = File(descriptor: 1, path: "standard output")
    package static let standardError: File = File(descriptor: 2, path: "standard error")

    package let path: String
    private let descriptor: Int32

    private init(descriptor: Int32, path: String) {
        self.descriptor = descriptor
        self.path = path
    }

    private convenience init(_ path: String, flags: Int32, mode: mode_t, verb: String) throws {
        let descriptor = shim_open(path, flags, mode)
        guard descriptor >= 0 else { throw Self.failure(to: verb, path) }
        self.init(descriptor: descriptor, path: path)
    }

    /// Words the last failed system call. A key that was given in place of its file's path is not repeated.
    private static func failure(to verb: String, _ path: String) -> OperatorError {
        let cause = systemErrorText()
        return OperatorError(
            path.looksLikeSecret
                ? "cannot \(verb) the file: this looks like a key, not a path (\(cause))"
                : "cannot \(verb) \(path): \(cause)")
    }

    package convenience init(reading path: String) throws {
        try self.init(path, flags: O_RDONLY, mode: 0, verb: "read")
    }

    /// Makes a new file; one that exists is never overwritten. A secret is readable by its owner alone.
    package convenience init(creating path: String, secret: Bool) throws {
        try self.init(path, flags: O_WRONLY | O_CREAT | O_EXCL, mode: secret ? 0o600 : 0o644, verb: "create")
    }

    /// It is this user's, and nobody else may read or write it.
    package var isPrivate: Bool {
        var status = stat()
        return fstat(descriptor, &status) == 0 && status.st_uid == geteuid() && status.st_mode & 0o077 == 0
    }

    /// Holds an exclusive lock for as long as the result lives. Nil when another process holds it.
    package static func lock(_ path: String) throws -> File? {
        let file = try File(path, flags: O_RDWR | O_CREAT, mode: 0o600, verb: "create")
        return shim_lock_file(file.descriptor) == 0 ? file : nil
    }

    /// An existing file, for `withWriteLock`.
    package convenience init(sharing path: String) throws { try self.init(path, flags: O_RDWR, mode: 0, verb: "open") }

    deinit { close(descriptor) }

    /// Runs `body` while nobody else does so with this file. Nil if the turn did not come in time.
    package func withWriteLock<Value>(within timeout: TimeSpan, _ body: () throws -> Value) rethrows -> Value? {
        let deadline = monotonicMicroseconds() + timeout.milliseconds * 1000
        while shim_set_write_lock(descriptor, 1) != 0 {
            guard monotonicMicroseconds() < deadline else { return nil }
            usleep(200)
        }
        defer { shim_set_write_lock(descriptor, 0) }
        return try body()
    }

    /// The first bytes, and when the file last changed in any way. No copy can keep that time.
    package func head(_ count: Int) -> (bytes: Bytes, changedAt: Timestamp) {
        var status = stat()
        fstat(descriptor, &status)
        let bytes = Bytes(unsafeUninitializedCapacity: count) { buffer, filled in
            filled = max(0, pread(descriptor, buffer.baseAddress, count, 0))
        }
        return (bytes, Timestamp(milliseconds: Int(shim_change_nanoseconds(&status) / 1_000_000)))
    }

    /// False if not all were written.
    package func overwriteHead(with bytes: Bytes) -> Bool { pwrite(descriptor, bytes, bytes.count, 0) == bytes.count }

    /// Takes all rights from the group and others. False if an existing file keeps some.
    package static func makePrivate(_ path: String) -> Bool {
        var status = stat()
        return stat(path, &status) != 0 || status.st_mode & 0o077 == 0 || chmod(path, status.st_mode & 0o700) == 0
    }

    package var isTerminal: Bool { isatty(descriptor) == 1 }

    /// The next bytes; empty at the end of the file.
    package func readSome() throws -> Bytes {
        try Bytes(unsafeUninitializedCapacity: 65536) { buffer, count in
            var result = -1
            repeat {
                result = CPOSIX.read(descriptor, buffer.baseAddress, 65536)
            } while result < 0 && shim_errno() == EINTR
            guard result >= 0 else { throw Self.failure(to: "read", path) }
            count = result
        }
    }

    package func write(_ bytes: some ByteSource) throws {
        var rest = bytes.slice
        while !rest.isEmpty {
            let written = rest.withUnsafeBytes { CPOSIX.write(descriptor, $0.baseAddress, $0.count) }
            if written >= 0 {
                rest = rest.dropFirst(written)
            } else if shim_errno() == EAGAIN {
                usleep(1000)
            } else if shim_errno() == EPIPE {
                throw BrokenPipe(path: path)
            } else if shim_errno() != EINTR {
                throw Self.failure(to: "write", path)
            }
        }
    }

    package static func read(_ path: String, limit: Int = 1 << 20) throws -> Bytes {
        let file = try File(reading: path)
        var all = Bytes()
        while case let next = try file.readSome(), !next.isEmpty {
            all += next
            guard all.count <= limit else { throw OperatorError("\(path.redacted) is larger than \(limit >> 10) KiB") }
        }
        return all
    }

    /// A text file. A byte order mark names the encoding; without one it is UTF-8, and other bytes become U+FFFD.
    package static func readText(_ path: String, limit: Int = 1 << 20) throws -> String {
        try readDecoded(path, limit: limit).text
    }

    /// A file that may be text or binary: in UTF-8 if it has a byte order mark, and otherwise as it is.
    package static func readDecoded(_ path: String, limit: Int = 1 << 20) throws -> Bytes {
        let bytes = try read(path, limit: limit)
        var decoder = TextDecoder()
        do { return try decoder.decode(bytes, isLast: true) } catch {
            throw OperatorError("cannot read \(path.redacted): \(error)")
        }
    }

    package static func create(_ path: String, _ bytes: some ByteSource, secret: Bool = false) throws {
        let file = try File(creating: path, secret: secret)
        do { try file.write(bytes) } catch {
            unlink(path)
            throw error
        }
        fsync(file.descriptor)
    }

    package static func exists(_ path: String) -> Bool { access(path, F_OK) == 0 }

    /// Makes a directory, for its owner alone, unless it exists.
    package static func makeDirectory(_ path: String) throws {
        guard mkdir(path, 0o700) == 0 || shim_errno() == EEXIST else {
            throw failure(to: "create", path)
        }
    }

    package static func remove(_ path: String) { _ = CPOSIX.remove(path) }
}
