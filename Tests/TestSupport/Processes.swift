import Foundation

/// A program that the tests started. It is killed when the last reference goes.
package final class Child: @unchecked Sendable {
    private let process = Process()
    private let scratch: Scratch

    /// The binary under test; `scripts/test slow` points this at the release build.
    package static let attestgate = environmentVariable("ATTESTGATE_BINARY") ?? projectRoot + "/.build/debug/attestgate"

    package init(_ command: [String]) throws {
        let scratch = try Scratch()
        self.scratch = scratch
        process.executableURL = URL(fileURLWithPath: "/usr/bin/env")
        process.arguments = command
        process.standardInput = FileHandle.nullDevice
        let files = try ["out", "err"].map { try FileHandle(forWritingTo: URL(fileURLWithPath: scratch.write($0, ""))) }
        // `Process` never lets go of them, and crashes on Linux once about 1,350 descriptors are open.
        defer { for file in files { try? file.close() } }
        process.standardOutput = files[0]
        process.standardError = files[1]
        try process.run()
    }

    deinit { signal(SIGKILL) }

    package var output: String { (try? File.read(scratch.path + "/out", limit: 1 << 28).text) ?? "" }
    package var errors: String { (try? File.read(scratch.path + "/err", limit: 1 << 28).text) ?? "" }
    package var isRunning: Bool { process.isRunning }

    package func signal(_ number: Int32) { if process.isRunning { kill(process.processIdentifier, number) } }

    @discardableResult
    package func end(by number: Int32? = nil) async throws -> Int {
        if let number { signal(number) }
        try await eventually("a process to end", within: .seconds(60)) { !process.isRunning }
        return Int(process.terminationStatus)
    }
}

/// Runs the real binary to its end.
package func attestgate(_ arguments: String...) async throws -> (status: Int, output: String, errors: String) {
    let child = try Child([Child.attestgate] + arguments)
    return (try await child.end(), child.output, child.errors)
}

/// A real Redis on a free loopback port.
package final class RedisServer: @unchecked Sendable {
    package let endpoint: HostPort
    package private(set) var child: Child?
    private let scratch: Scratch
    private let command: [String]

    /// `options` is given the port.
    package init(program: String = "redis-server", _ options: (Int) throws -> [String] = { _ in [] }) async throws {
        endpoint = HostPort(host: "127.0.0.1", port: try freePort())
        scratch = try Scratch()
        command =
            try [program, "--port", String(endpoint.port), "--bind", "127.0.0.1", "--dir", scratch.path, "--save", ""]
            // A new store needs the file, and no test should wait for the disk.
            + ["--appendonly", "yes", "--appendfsync", "no"] + options(endpoint.port)
        try await start()
    }

    package var url: String { "redis://\(endpoint)" }

    /// After a kill, it comes back with only what `save` has written.
    package func start() async throws {
        let child = try Child(command + (self.child == nil ? [] : ["--appendonly", "no"]))
        self.child = child
        try await eventually("\(command[0]) to start") { child.output.contains("eady to accept") || !child.isRunning }
        guard child.isRunning else { throw OperatorError(child.output + child.errors) }
    }

    package func kill() async throws { try await child?.end(by: SIGKILL) }
    package func freeze(_ isFrozen: Bool) { child?.signal(isFrozen ? SIGSTOP : SIGCONT) }

    @discardableResult
    package func cli(_ words: String...) async throws -> String {
        let child = try Child(["redis-cli", "-p", String(endpoint.port)] + words)
        try await child.end()
        return child.output.trimmed
    }

    /// Three primaries that share the slots.
    package static func cluster() async throws -> [RedisServer] {
        var nodes: [RedisServer] = []
        var busPorts: [String] = []
        for (index, range) in [(0, 5460), (5461, 10922), (10923, 16383)].enumerated() {
            busPorts.append(String(try freePort()))
            let node = try await RedisServer { _ in ["--cluster-enabled", "yes", "--cluster-port", busPorts[index]] }
            try await node.cli("cluster", "addslotsrange", String(range.0), String(range.1))
            try await node.cli("cluster", "set-config-epoch", String(index + 1))
            nodes.append(node)
        }
        for node in nodes.dropFirst() {
            try await node.cli("cluster", "meet", "127.0.0.1", String(nodes[0].endpoint.port), busPorts[0])
        }
        for node in nodes {
            try await eventually("the Cluster to form") {
                try await node.cli("cluster", "info").contains("cluster_state:ok")
            }
        }
        return nodes
    }
}
