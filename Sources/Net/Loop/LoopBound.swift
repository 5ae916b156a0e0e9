/// A value that belongs to one loop, in a wrapper that other threads may hold.
package struct LoopBound<Value>: @unchecked Sendable {
    package let loop: EventLoop
    private let stored: Value

    package init(_ value: Value, on loop: EventLoop) {
        stored = value
        self.loop = loop
    }

    /// The value, for code that is already on its loop.
    package var value: Value {
        assert(loop.isCurrent)
        return stored
    }

    package func use<Result: Sendable>(_ body: @escaping @Sendable (Value) async throws -> Result) async throws
        -> Result
    {
        loop.isCurrent ? try await body(value) : try await loop.run { try await body(value) }
    }
}
