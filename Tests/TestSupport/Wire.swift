/// A raw connection, for what a well-behaved client would never send.
package struct Wire: Sendable {
    private let connection: LoopBound<Connection>

    package init(to endpoint: HostPort, tls: TLSClient? = nil) async throws {
        let loop = Loops.peers
        connection = try await loop.run {
            LoopBound(try await Connection.open(endpoint, tls: tls, on: loop, until: loop.now + .seconds(5)), on: loop)
        }
    }

    package func send(_ bytes: some ByteSource) async throws {
        let bytes = Bytes(bytes.slice)
        try await connection.use {
            $0.output.add(bytes: bytes[...])
            try await $0.flush(sendTimeout: .seconds(10))
        }
    }

    /// Everything up to and including `marker`; with none, everything until the peer closes.
    package func read(until marker: String? = nil) async throws -> String {
        try await connection.use { connection in
            while true {
                if let marker, let found = connection.input.firstRange(of: marker.utf8) {
                    defer { connection.input = connection.input[found.upperBound...] }
                    return connection.input[..<found.upperBound].text
                }
                if marker == nil, connection.endCause != nil { return connection.input.text }
                try await connection.receive(until: connection.loop.now + .seconds(10))
            }
        }
    }

    package func close() async { try? await connection.use { $0.close() } }

    /// Sends, and reads until the server closes.
    package static func exchange(_ bytes: some ByteSource, with endpoint: HostPort, tls: TLSClient? = nil) async throws
        -> String
    {
        let wire = try await Wire(to: endpoint, tls: tls)
        return try await run {
            try await wire.send(bytes)
            return try await wire.read()
        } finally: {
            await wire.close()
        }
    }
}
