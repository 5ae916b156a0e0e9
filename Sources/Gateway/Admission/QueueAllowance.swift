import Net
import Primitives

/// How many requests may wait while a loop is shedding: as many as it has lately admitted in a short time. With more, a
/// slow processor would refuse them only after their wait, which costs far more than a refusal on arrival.
struct QueueAllowance {
    private static let bounds: ClosedRange<Int> = 64...512
    /// Half of the shortest time that a request may wait.
    private static let wait: TimeSpan = .milliseconds(125)
    private static let window: TimeSpan = .milliseconds(250)

    private(set) var places: Int = QueueAllowance.bounds.upperBound
    private var admitted: Int = 0
    private var windowStart: Deadline = .longAgo

    mutating func noteAdmitted(_ count: Int, at now: Deadline) {
        admitted += count
        let elapsed = now - windowStart
        guard elapsed >= Self.window else { return }
        let served = admitted * Self.wait.milliseconds / elapsed.milliseconds
        places = min(max(served, Self.bounds.lowerBound), Self.bounds.upperBound)
        admitted = 0
        windowStart = now
    }
}
