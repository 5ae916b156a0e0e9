import Synchronization

/// Lets callers on any loop share one run of some work, which must bound its own time.
package final class SingleFlight<Value: Sendable>: Sendable {
    private let followers: Mutex<[CheckedContinuation<Outcome, any Error>]?> = Mutex(nil)

    package init() {}

    package func run(_ work: () async throws -> Value) async throws -> Value {
        let shared = try await withCheckedThrowingContinuation { (first: CheckedContinuation<Outcome, any Error>) in
            followers.withLock { followers in
                if followers == nil {
                    followers = []
                    first.resume(returning: .lead)
                } else {
                    followers?.append(first)
                }
            }
        }
        if case .shared(let value) = shared { return value }
        let result: Result<Value, any Error>
        do { result = .success(try await work()) } catch { result = .failure(error) }
        for follower in followers.withLock({ $0.take() }) ?? [] { follower.resume(with: result.map(Outcome.shared)) }
        return try result.get()
    }

    private enum Outcome {
        case lead
        case shared(Value)
    }
}
