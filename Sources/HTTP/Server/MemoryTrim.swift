import CHeap
import Net
import Primitives

/// Decides when a server gives freed memory back to the system.
///
/// An idle allocator returns little by itself, so after a flood the process would stay as large as at its peak.
struct MemoryTrim {
    /// About what an open connection takes, besides the bytes that are counted for it.
    private static let connectionSize: Int = 8 << 10
    /// A trim stops the loop for a moment, which a smaller fall is not worth.
    private static let leastFall: Int = 4 << 20
    private static let calmSamples: Int = 5

    private var peak: Int = 0
    private var samplesBelowHalf: Int = 0

    /// Takes one sample. True once the clients have held under half of their peak for some samples in a row.
    mutating func isDue(connections: Int, bufferedBytes: Int) -> Bool {
        let held = connections * Self.connectionSize + bufferedBytes
        peak = max(peak, held)
        samplesBelowHalf = held < peak / 2 && peak - held >= Self.leastFall ? samplesBelowHalf + 1 : 0
        guard samplesBelowHalf == Self.calmSamples else { return false }
        peak = held
        samplesBelowHalf = 0
        return true
    }

    /// Samples a server each second until it is stopped.
    static func watch(_ shares: ServerShares, on loop: EventLoop) -> PeriodicTask {
        var trim = MemoryTrim()
        return PeriodicTask(on: loop, after: .seconds(1)) {
            if trim.isDue(connections: shares.open.used, bufferedBytes: shares.bufferedBytes.used) { heap_trim() }
            return .seconds(1)
        }
    }
}
