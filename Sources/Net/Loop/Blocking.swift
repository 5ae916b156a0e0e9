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

/// Blocks this thread, which must not be a loop's.
package func sleepThread(_ span: TimeSpan) { uv_sleep(UInt32(span.milliseconds)) }
