/// Work that goes on beside its caller, on the caller's loop, so that their store commands share a round trip.
/// It runs to its end whether or not anyone asks for its value.
package final class SideTask<Value, Fault: Error> {
    private let done: Waiter
    private var result: Result<Value, Fault>?

    /// Returns once `work` has come to its first wait. So a command that it begins with is ahead of any later one.
    @discardableResult
    package init(on loop: EventLoop, _ work: @escaping () async throws(Fault) -> Value) async {
        done = Waiter(on: loop)
        loop.spawn { [self] in
            do throws(Fault) { result = .success(try await work()) } catch { result = .failure(error) }
            done.fire()
        }
        await Task.yield()
    }

    /// For one task at a time.
    package func value() async throws(Fault) -> Value {
        while true {
            if let result { return try result.get() }
            _ = await done.wait(until: .never)
        }
    }
}
