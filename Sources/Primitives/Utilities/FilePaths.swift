import CPOSIX

extension File {
    /// The directory part of a path, with its final slash. Empty for a bare name.
    package static func directory(of path: String) -> String {
        path.lastIndex(of: "/").map { String(path[...$0]) } ?? ""
    }

    /// `path` as the file at `origin` means it.
    package static func path(_ path: String, from origin: String) -> String {
        path.hasPrefix("/") ? path : directory(of: origin) + path
    }

    /// The absolute path with no symbolic link in it, or the path itself if it leads nowhere.
    package static func realPath(_ path: String) -> String {
        guard let resolved = realpath(path, nil) else { return path }
        defer { free(resolved) }
        return String(cString: resolved)
    }

    /// A shell pattern that matches this path alone.
    package static func pattern(matchingOnly path: String) -> String {
        path.map { "*?[\\".contains($0) ? "\\\($0)" : String($0) }.joined()
    }

    /// The paths that a shell pattern matches, in the order of their bytes.
    package static func paths(matching pattern: String) throws -> [String] {
        var found = glob_t()
        defer { globfree(&found) }
        let status = glob(pattern, GLOB_NOSORT, { _, code in code == ENOENT || code == ENOTDIR ? 0 : 1 }, &found)
        guard status == 0 || status == GLOB_NOMATCH else {
            throw OperatorError("cannot list \(pattern.redacted): \(systemErrorText())")
        }
        let paths = (0..<Int(found.gl_pathc)).compactMap { index in found.gl_pathv[index].map { String(cString: $0) } }
        return paths.sorted { $0.utf8.lexicographicallyPrecedes($1.utf8) }
    }
}

/// Tells one version of a file from another without reading it. Symbolic links are followed.
package struct FileVersion: Hashable, Sendable {
    private let inode: UInt64
    private let size: Int
    /// Unlike the time of modification, no program can set this back.
    private let changeNanoseconds: Int

    /// Nil when there is no such file.
    package init?(path: String) {
        var status = stat()
        guard stat(path, &status) == 0 else { return nil }
        inode = UInt64(status.st_ino)
        size = Int(status.st_size)
        changeNanoseconds = Int(shim_change_nanoseconds(&status))
    }

    package var changedAt: Timestamp { Timestamp(milliseconds: changeNanoseconds / 1_000_000) }
}
