import Foundation
@_exported import HTTP
@_exported import Net
@_exported import Primitives
@_exported import Simulator
import Synchronization

/// Loops last as long as the process, so all tests share these.
package enum Loops {
    package static let gateway = [try! EventLoop(), try! EventLoop()]
    package static let peers = try! EventLoop()
}

package let simulation = try! Simulation()
package let projectRoot = String(#filePath.dropLast("/Tests/TestSupport/Basics.swift".count))

/// Stands still until it is moved.
package final class TestClock: Sendable {
    private let time = Mutex(Timestamp(seconds: Timestamp.now.seconds))
    private let elapsed = Mutex(0)
    private let lag = Mutex(TimeSpan.zero)

    package init() {}

    package var now: Timestamp { time.withLock { $0 } }
    package var read: WallClock { { self.now } }

    /// In microseconds. It never goes back.
    package var monotonic: @Sendable () -> Int { { self.elapsed.withLock { $0 } } }

    /// No loop is behind until the test says so, so that a slow build does not make it shed load.
    package var readLag: @Sendable (EventLoop) -> TimeSpan { { _ in self.lag.withLock { $0 } } }

    package var queueTime: @Sendable (EventLoop) -> Deadline {
        { _ in .longAgo + .hours(1) + .milliseconds(self.monotonic() / 1000) }
    }

    package func setLag(_ span: TimeSpan) { lag.withLock { $0 = span } }

    package func advance(_ span: TimeSpan) {
        step(span)
        elapsed.withLock { $0 += max(0, span.milliseconds) * 1000 }
    }

    /// Sets the time of day on or back, while no time passes.
    package func step(_ span: TimeSpan) { time.withLock { $0 = $0 + span } }
}

/// A list that any thread may add to.
package final class Collected<Item: Sendable>: Sendable {
    private let stored = Mutex<[Item]>([])

    package init() {}

    package var items: [Item] { stored.withLock { $0 } }

    package func add(_ item: Item) { stored.withLock { $0.append(item) } }
    package func removeAll() { stored.withLock { $0 = [] } }
}

package final class Scratch: Sendable {
    package let path = NSTemporaryDirectory() + "attestgate-test-" + Bytes.random(8).hex

    package init() throws { try File.makeDirectory(path) }

    deinit { try? FileManager.default.removeItem(atPath: path) }

    @discardableResult
    package func write(_ name: String, _ content: some ByteSource) throws -> String {
        try Data(content.slice).write(to: URL(fileURLWithPath: "\(path)/\(name)"), options: .atomic)
        return "\(path)/\(name)"
    }
}

/// Waits for something that another thread or process is about to do.
package func eventually(_ what: String, within limit: TimeSpan = .seconds(15), _ holds: () async throws -> Bool)
    async throws
{
    let deadline = Timestamp.now + limit
    while try await !holds() {
        guard Timestamp.now < deadline else { throw OperatorError("gave up waiting: \(what)") }
        try await Task.sleep(for: .milliseconds(10))
    }
}

/// Runs `body`, and then `cleanUp` whatever happened.
package func run<Value>(_ body: () async throws -> Value, finally cleanUp: () async -> Void) async throws -> Value {
    do {
        let value = try await body()
        await cleanUp()
        return value
    } catch {
        await cleanUp()
        throw error
    }
}

/// Below the range of outgoing connections, so that it stays free.
package func freePort() throws -> Int {
    // Suites that run side by side are each given a range.
    let ends = (environmentVariable("ATTESTGATE_TEST_PORTS") ?? "12000-21999").pieces("-").compactMap { Int($0) }
    let ports = (0..<100).lazy.map { _ in HostPort(host: "127.0.0.1", port: .random(in: ends[0]...ends[1])) }
    for port in ports {
        guard let listener = try? Listener(port) else { continue }
        listener.close()
        return port.port
    }
    throw OperatorError("no port is free")
}

/// The same numbers on every run.
package struct Seeded: RandomNumberGenerator, Sendable {
    private var state: UInt64

    package init(_ seed: UInt64) { state = seed }

    package mutating func next() -> UInt64 {
        state &+= 0x9e37_79b9_7f4a_7c15
        var mixed = (state ^ state >> 30) &* 0xbf58_476d_1ce4_e5b9
        mixed = (mixed ^ mixed >> 27) &* 0x94d0_49bb_1331_11eb
        return mixed ^ mixed >> 31
    }
}

/// Real devices' output, which lives outside the project.
package enum Samples {
    package static let root = environmentVariable("ATTESTGATE_SAMPLES")
    package static var areAvailable: Bool { root != nil }

    package static func paths(_ folder: String) -> [String] {
        root.map { root in
            ((try? FileManager.default.contentsOfDirectory(atPath: "\(root)/\(folder)")) ?? []).sorted().map {
                "\(folder)/\($0)"
            }
        } ?? []
    }

    package static func text(_ path: String) throws -> String { try File.read("\(root ?? "")/\(path)").text }
    package static func json(_ path: String) throws -> JSON { try JSON(parsing: text(path)) }
}

extension JSON {
    package var decoded: Bytes { string?.base64Decoded ?? [] }
    package var time: Timestamp? { string.flatMap(Timestamp.init(rfc3339:)) }
}

/// An authority, and certificates for servers and clients, as files.
package struct TestCertificates {
    package let authorityPath: String
    private let root: Issuer
    private let scratch: Scratch

    package init(in scratch: Scratch) throws {
        root = try Issuer(root: "Test authority " + Bytes.random(4).hex, kind: .p256)
        self.scratch = scratch
        authorityPath = try scratch.write("ca-\(Bytes.random(4).hex).pem", root.certificate.pem)
    }

    package func identity(for host: String, file: String? = nil) throws -> TLSIdentity {
        var template = Issuer.Template(name: host)
        template.extensions = [
            (
                "2.5.29.17",
                DER.sequence(IPAddress(host).map { DER.element([0x87], $0.bytes) } ?? DER.element([0x82], host.bytes))
            )
        ]
        let leaf = try root.issue(template)
        let name = file ?? Bytes.random(4).hex
        return TLSIdentity(
            certificatePath: try scratch.write(name + ".pem", leaf.certificate.pem),
            keyPath: try scratch.write(name + ".key", leaf.key.pem))
    }
}

extension Simulation {
    package static let deviceCheckSetting =
        "device_check: {team_id: \(teamID), key_id: \(appleKeyID), key: AuthKey.p8, bit: 0}"
}
