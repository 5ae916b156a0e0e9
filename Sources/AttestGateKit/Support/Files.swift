extension URL {
    var fileSize: Int {
        get throws {
            let attributes = try FileManager.default.attributesOfItem(atPath: resolvingSymlinksInPath().path)
            guard let size = attributes[.size] as? NSNumber else { throw URLError(.cannotOpenFile) }
            return size.intValue
        }
    }
}

extension AttestGateKeys {
    /// The digest of `prefix` and then the file, which is read a piece at a time.
    func sha256(_ prefix: Data, thenFile file: URL) throws -> Data {
        guard let stream = InputStream(url: file) else { throw URLError(.cannotOpenFile) }
        stream.open()
        defer { stream.close() }
        var first: Data? = prefix
        var buffer = [UInt8](repeating: 0, count: 1 << 16)
        return try sha256(parts: {
            defer { first = nil }
            if let first { return first }
            let count = stream.read(&buffer, maxLength: buffer.count)
            guard count >= 0, stream.streamStatus != .error else { throw URLError(.cannotOpenFile) }
            return count == 0 ? nil : Data(buffer[..<count])
        })
    }
}
