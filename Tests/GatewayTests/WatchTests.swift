import Foundation
import TestSupport
import Testing

/// A watcher over a gateway in memory, on a clock that the test moves.
private final class Watched {
    let fixture: GatewayFixture
    private let clock = TestClock()
    private let path: String
    private let watcher: PolicyWatcher

    init(_ fixture: GatewayFixture) throws {
        self.fixture = fixture
        path = try fixture.writePolicy()
        let reader = PolicyReader()
        _ = try Configuration(reader.policy(at: path), makingKey: false, files: reader.files())
        watcher = PolicyWatcher(
            after: reader, log: try Log { _ in }, clocks: Clocks(wall: clock.read, monotonic: clock.monotonic))
    }

    var routes: [String] { fixture.runtimes[0].configuration.policy.routes.all.map(\.name) }

    /// Polls as `serve` does. `meanwhile` runs as each reload begins.
    func pass(_ span: TimeSpan = .seconds(2), meanwhile: () throws -> Void = {}) async {
        for _ in 0..<span.milliseconds / 100 {
            await watcher.poll { reader in
                try? meanwhile()
                await fixture.runtimes[0].reload(path: path, candidatePath: nil, reader: reader)
            }
            clock.advance(.milliseconds(100))
        }
    }

    /// Such as `ok 2, failed 1`.
    func reloads() async throws -> String {
        try await fixture.series(.reloads).map { "\($0["result"].string ?? "") \($0["value"].int ?? 0)" }.sorted()
            .joined(separator: ", ")
    }

    /// Writes in place, and leaves the file open.
    func begin(_ name: String, _ text: String) throws -> FileHandle {
        let descriptor = open("\(fixture.scratch.path)/\(name)", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0o644)
        let file = FileHandle(fileDescriptor: descriptor)
        try file.write(contentsOf: Data(text.utf8))
        return file
    }
}

struct WatchTests {
    private func withWatcher(test: (Watched) async throws -> Void) async throws {
        try await withPipeline {
            $0.routes = "- {path: /**}"
        } test: { fixture in
            try File.makeDirectory(fixture.scratch.path + "/teams")
            try fixture.scratch.write("teams/a.yaml", "routes: [{path: /a}]")
            try fixture.scratch.write("secret", "first")
            try await fixture.reload { $0.top = "include: teams/*.yaml\nalerts: {secret: '${file:secret}'}" }
            try await test(Watched(fixture))
        }
    }

    @Test func eachKindOfFileIsWatchedAndNothingElse() async throws {
        try await withWatcher { watched async throws in
            let scratch = watched.fixture.scratch
            try scratch.write("teams/notes.txt", "no policy")
            await watched.pass()
            #expect(try await watched.reloads() == "ok 1")

            try scratch.write("teams/b.yaml", "routes: [{path: /b}]")
            await watched.pass(.seconds(1))
            #expect(watched.routes == ["/a", "/b", "/**"])
            File.remove(scratch.path + "/teams/a.yaml")
            await watched.pass(.seconds(1))
            #expect(watched.routes == ["/b", "/**"])

            try scratch.write("secret", "other")
            await watched.pass(.seconds(1))
            #expect(watched.fixture.runtimes[0].configuration.policy.alerts.secret == "other")

            let keys = try await watched.fixture.client.send(get("/attest/v1/jwks.json")).json
            try scratch.write("session.pem", PrivateKey(generating: .p256).pem)
            await watched.pass(.seconds(1))
            #expect(try await watched.fixture.client.send(get("/attest/v1/jwks.json")).json["keys"] != keys["keys"])
            await watched.pass()
            #expect(try await watched.reloads() == "ok 5")
        }
    }

    @Test func aBadSetIsTriedOnceAndItsMissingFileIsAwaited() async throws {
        try await withWatcher { watched async throws in
            try watched.fixture.scratch.write("teams/a.yaml", "routes: [{path: '${file:path}'}]")
            await watched.pass(.seconds(5))
            #expect(try await watched.reloads() == "failed 1, ok 1" && watched.routes == ["/a", "/**"])
            try watched.fixture.scratch.write("teams/path", "/late")
            await watched.pass()
            #expect(watched.routes == ["/late", "/**"])
        }
    }

    /// The first half is a sound file by itself.
    @Test(arguments: ["teams/a.yaml", "teams/new.yaml"]) func aFileIsNotLoadedUntilItsWriterClosesIt(name: String)
        async throws
    {
        try await withWatcher { watched async throws in
            let file = try watched.begin(name, "routes:\n- path: /first\n")
            await watched.pass(.seconds(10))
            #expect(try await watched.reloads() == "ok 1")
            try file.write(contentsOf: Data("- path: /second\n".utf8))
            try file.close()
            await watched.pass(.seconds(1))
            #expect(watched.routes.suffix(3) == ["/first", "/second", "/**"])
        }
    }

    @Test func aFileThatKeepsGrowingIsNotLoaded() async throws {
        try await withWatcher { watched async throws in
            for count in 1...4 {
                try watched.begin("teams/a.yaml", "routes:\n" + (1...count).map { "- path: /\($0)\n" }.joined()).close()
                await watched.pass(.milliseconds(600))
            }
            #expect(try await watched.reloads() == "ok 1")
            await watched.pass(.milliseconds(400))
            #expect(watched.routes.count == 5)
        }
    }

    @Test(arguments: ["routes: [{path: /half}]", "routes: [{pa"]) func aWriteDuringTheReloadVoidsIt(half: String)
        async throws
    {
        try await withWatcher { watched async throws in
            try watched.fixture.scratch.write("secret", "other")
            var file: FileHandle?
            await watched.pass { file = try watched.begin("teams/a.yaml", half) }
            #expect(try await watched.reloads() == "ok 1" && file != nil)
            try file?.close()
            try watched.fixture.scratch.write("teams/a.yaml", "routes: [{path: /whole}]")
            await watched.pass()
            #expect(watched.routes == ["/whole", "/**"])
        }
    }
}
