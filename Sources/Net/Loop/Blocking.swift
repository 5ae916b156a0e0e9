import CUV
import Primitives

/// Runs a rare call that blocks, such as reading a credential's file, on a thread of its own.
package func offLoop<Value: Sendable>(_ work: @escaping @Sendable () throws -> Value) async throws -> Value {
    try await withCheckedThrowingContinuation { continuation in
        do { try startThread { continuation.resume(with: Result(catching: work)) } } catch {
            continuation.resume(throwing: error)
        }
    }
}

/// Runs work of many milliseconds on another thread, so that the loop goes on serving.
package func inBackground<Value: Sendable>(_ work: @escaping @Sendable () -> Value) async -> Value {
    await Task.detached(operation: work).value
}

/// Blocks this thread, which must not be a loop's.
package func sleepThread(_ span: TimeSpan) { uv_sleep(UInt32(span.milliseconds)) }
