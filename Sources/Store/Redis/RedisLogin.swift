import Net
import Primitives

/// Logs one loop's connections in. A password in a file may be a cloud's token, which ends within minutes. So the file
/// is read for each new connection, and open connections log in again when it has changed.
final class RedisLogin {
    private static let interval: TimeSpan = .seconds(2)

    private let settings: RedisTarget
    private let loop: EventLoop
    /// Those whose password came from the file, with the one that each last got in with.
    private var sessions: [ObjectIdentifier: (link: RedisLink, password: String)] = [:]
    private var renewal: PeriodicTask?
    private var isClosed: Bool = false

    init(_ settings: RedisTarget, on loop: EventLoop) {
        self.settings = settings
        self.loop = loop
    }

    func logIn(_ link: RedisLink, isSentinel: Bool) async throws {
        guard !isSentinel, let path = settings.passwordFile else {
            guard let password = isSentinel ? settings.sentinelPassword : settings.password else { return }
            let user = isSentinel ? settings.sentinelUsername : settings.username
            do { return try await send(password, as: user, on: link) } catch {
                guard !isSentinel, let other = settings.unescapedPassword else { throw error }
                return try await send(other, as: user, on: link)
            }
        }
        let password = try await Self.password(in: path)
        try await send(password, as: settings.username, on: link)
        sessions[ObjectIdentifier(link)] = (link, password)
        guard renewal == nil, !isClosed else { return }
        renewal = PeriodicTask(on: loop, after: Self.interval) { [self] in
            await renew(from: path)
            return Self.interval
        }
    }

    func close() {
        isClosed = true
        renewal.take()?.stop()
    }

    /// Redis leaves a connection as it was when it refuses a login, so a failure here only means another try.
    private func renew(from path: String) async {
        sessions = sessions.filter { $0.value.link.failure == nil }
        guard let password = try? await Self.password(in: path) else { return }
        for (id, session) in sessions where session.password != password {
            guard (try? await send(password, as: settings.username, on: session.link)) != nil else { continue }
            sessions[id]?.password = password
        }
    }

    private func send(_ password: String, as user: String?, on link: RedisLink) async throws {
        _ = try await link.call(user.map { RedisCommand("AUTH", $0, password) } ?? RedisCommand("AUTH", password))
            .checked()
    }

    private static func password(in path: String) async throws -> String {
        let text: String
        do { text = try await offLoop { try File.readText(path, limit: 65536) }.trimmed } catch {
            throw StoreUnavailable("store.password_file: \(error)", isMisconfigured: true)
        }
        guard !text.isEmpty else {
            throw StoreUnavailable("store.password_file: \(path.redacted) is empty", isMisconfigured: true)
        }
        return text
    }
}
