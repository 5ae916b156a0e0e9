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
    /// With this much in buffers, what the allocator keeps of freed ones would soon be as much again.
    private static let heavyLoad: Int = 64 << 20
    private static let evictionDelay: TimeSpan = .milliseconds(50)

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
            let buffered = shares.bufferedBytes.used
            if trim.isDue(connections: shares.open.used, bufferedBytes: buffered) || buffered >= heavyLoad {
                heap_trim()
            }
            return .seconds(1)
        }
    }

    /// Trims once an evicted connection's tasks have ended. Its room is taken again at once, perhaps on another loop,
    /// whose allocations cannot use what this one has freed.
    static func followEviction(in shares: ServerShares, on loop: EventLoop) {
        guard shares.trims.acquire(limit: 1) else { return }
        loop.spawn {
            await loop.sleep(evictionDelay)
            heap_trim()
            shares.trims.release()
        }
    }
}
