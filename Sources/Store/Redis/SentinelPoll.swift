import Net
import Primitives

/// Asks all Sentinels who the primary is. The one that leads a failover knows it a second or two before the others.
final class SentinelPoll {
    struct Answer {
        let primary: HostPort
        /// Rises with each failover. Zero where the Sentinel does not say.
        let configEpoch: Int
    }

    /// A Sentinel that hangs must not hold up a primary that works. Its answer counts next time.
    private static let patience: TimeSpan = .milliseconds(100)

    private let loop: EventLoop
    private let news: Waiter
    private var answers: [HostPort: Result<Answer, any Error>] = [:]
    private var unanswered: Set<HostPort> = []

    init(on loop: EventLoop) {
        self.loop = loop
        news = Waiter(on: loop)
    }

    /// The newest answer. With `isOptional`, it is nil if none comes soon. For one caller at a time.
    func newest(among sentinels: [HostPort], isOptional: Bool, ask: @escaping (HostPort) async throws -> Answer)
        async throws -> Answer?
    {
        let asked = Set(sentinels).subtracting(unanswered)
        unanswered.formUnion(asked)
        for sentinel in asked {
            loop.spawn { [self] in
                do { answers[sentinel] = .success(try await ask(sentinel)) } catch {
                    answers[sentinel] = .failure(error)
                }
                unanswered.remove(sentinel)
                news.fire()
            }
        }
        func newest() -> Answer? {
            sentinels.compactMap { try? answers[$0]?.get() }.max { $0.configEpoch < $1.configEpoch }
        }
        let end = loop.now + Self.patience
        while !unanswered.isDisjoint(with: asked), await news.wait(until: end) {}
        if isOptional { return newest() }
        while newest() == nil, !unanswered.isEmpty { _ = await news.wait(until: .never) }
        if let found = newest() { return found }
        let errors = sentinels.compactMap { if case .failure(let error) = answers[$0] { error } else { nil } }
        throw errors.first { ($0 as? StoreUnavailable)?.isMisconfigured == true } ?? errors.last
            ?? StoreUnavailable("no Sentinel has answered")
    }
}
