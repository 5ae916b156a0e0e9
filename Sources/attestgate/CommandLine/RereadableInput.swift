import CPOSIX
import Primitives

/// A file that is read twice. What comes through a pipe is kept meanwhile: in memory, and the rest in a nameless file.
final class RereadableInput: @unchecked Sendable {
    private static let maximumHeld: Int = 32 << 20

    private let file: File
    private let isOnDisk: Bool
    /// The newest first, once the second reading has begun.
    private var held: [Bytes] = []
    private var heldSize: Int = 0
    private var overflow: File?
    private var rest: File?

    /// `-` is standard input.
    init(_ path: String) throws {
        file = path == "-" ? .standardInput : try File(reading: path)
        var status = stat()
        // A path such as /dev/stdin may share its position with a descriptor that is open already.
        isOnDisk =
            path != "-" && !path.hasPrefix("/dev/") && stat(path, &status) == 0
            && status.st_mode & mode_t(S_IFMT) == mode_t(S_IFREG)
    }

    var path: String { file.path }

    /// The next bytes; empty at the end.
    func readFirst() throws -> Bytes {
        let bytes = try file.readSome()
        guard !isOnDisk, !bytes.isEmpty else { return bytes }
        if heldSize < Self.maximumHeld {
            held.append(bytes)
            heldSize += bytes.capacity
        } else {
            if overflow == nil { try makeOverflow() }
            try overflow?.write(bytes)
        }
        return bytes
    }

    func rewind() throws {
        held.reverse()
        if isOnDisk { rest = try File(reading: file.path) }
    }

    func readAgain() throws -> Bytes { try held.popLast() ?? rest?.readSome() ?? [] }

    private func makeOverflow() throws {
        let name = (environmentVariable("TMPDIR") ?? "/tmp") + "/attestgate-import-" + Bytes.random(8).hex
        do { overflow = try File(creating: name, secret: true) } catch {
            throw OperatorError("\(error); set TMPDIR, or import from a file")
        }
        defer { File.remove(name) }
        rest = try File(reading: name)
    }
}
