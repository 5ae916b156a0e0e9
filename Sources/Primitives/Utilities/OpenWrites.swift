import CPOSIX

#if os(Linux)
    /// Knows which files some program has written to and not yet closed, by inotify.
    package final class OpenWrites {
        /// A watched file, or a name in a watched directory.
        private struct Target: Hashable {
            let watch: Int32
            var name: String = ""
        }

        private static let endsWriting: UInt32 = UInt32(IN_CLOSE_WRITE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO)

        private let descriptor: Int32
        private var unclosed: Set<Target> = []

        package init() throws {
            descriptor = shim_inotify_open()
            guard descriptor >= 0 else { throw OperatorError("cannot use inotify: \(systemErrorText())") }
        }

        deinit { close(descriptor) }

        /// Notices writes to the file from now on, and to any other that takes its name.
        package func watch(file path: String) {
            watch(directory: File.directory(of: path))
            _ = targets(of: path)
        }

        /// Notices writes to the directory's files from now on, new ones included.
        package func watch(directory: String) { _ = addWatch(directory.isEmpty ? "." : directory) }

        /// As of the last `update`.
        package func contains(_ path: String) -> Bool { targets(of: path).contains(where: unclosed.contains) }

        /// Takes in what has happened since the last call.
        package func update() {
            var buffer = Bytes(zeros: 16 << 10)
            // Enough for the kernel's whole queue, so that a busy directory cannot hold the caller.
            for _ in 0..<256 {
                let count = buffer.withUnsafeMutableBytes { read(descriptor, $0.baseAddress, $0.count) }
                guard count > 0 else { return }
                var rest = buffer.prefix(count)
                while rest.count >= MemoryLayout<inotify_event>.size {
                    let event = rest.withUnsafeBytes { $0.loadUnaligned(as: inotify_event.self) }
                    rest = rest.dropFirst(MemoryLayout<inotify_event>.size)
                    let name = rest.prefix(Int(event.len)).prefix { $0 != 0 }.text
                    rest = rest.dropFirst(Int(event.len))
                    note(event.mask, of: Target(watch: event.wd, name: name))
                }
            }
        }

        private func note(_ mask: UInt32, of target: Target) {
            if mask & UInt32(IN_MODIFY) != 0 { unclosed.insert(target) }
            if mask & (Self.endsWriting | UInt32(IN_IGNORED)) != 0 { unclosed.remove(target) }
            // A close may be among the events that were lost, and would be waited for in vain.
            if mask & UInt32(IN_Q_OVERFLOW) != 0 { unclosed = [] }
        }

        /// The directory tells of a file from its first byte. The file itself tells of writes through another mount.
        private func targets(of path: String) -> [Target] {
            let real = File.realPath(path)
            let directory = File.directory(of: real)
            return [
                Target(watch: addWatch(directory), name: String(real.dropFirst(directory.count))),
                Target(watch: addWatch(real)),
            ]
        }

        /// The same number each time for the same file.
        private func addWatch(_ path: String) -> Int32 {
            inotify_add_watch(descriptor, path, UInt32(IN_MODIFY | IN_EXCL_UNLINK) | Self.endsWriting)
        }
    }
#else
    package final class OpenWrites {
        package init() throws { throw OperatorError("this system has no inotify") }

        package func watch(file path: String) {}
        package func watch(directory: String) {}
        package func contains(_ path: String) -> Bool { false }
        package func update() {}
    }
#endif
