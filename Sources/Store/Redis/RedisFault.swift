import Net
import Primitives

/// Why Redis, or one of its nodes, cannot be used, and since when.
struct RedisFault {
    let cause: StoreUnavailable
    let since: Deadline

    init(_ error: any Error, since: Deadline) {
        cause = error as? StoreUnavailable ?? StoreUnavailable("\(error)")
        self.since = since
    }

    /// For a command that waits no longer.
    func refusal(at now: Deadline) -> StoreUnavailable {
        StoreUnavailable(
            cause.description, isOverload: cause.isOverload, isMisconfigured: cause.isMisconfigured, age: now - since)
    }
}
