/// A token bucket for resends, so that an overloaded API is not sent each request four times.
struct RetryBudget {
    private static let secondsToRegainOne: TimeInterval = 10

    private let capacity: Int?
    private var spent: Double = 0
    private var updatedAt: TimeInterval = 0

    /// Nil sets no limit.
    init(capacity: Int?) { self.capacity = capacity }

    mutating func spend(at now: TimeInterval) -> Bool {
        guard let capacity else { return true }
        spent = max(spent - (now - updatedAt) / Self.secondsToRegainOne, 0)
        updatedAt = now
        guard spent + 1 <= Double(capacity) else { return false }
        spent += 1
        return true
    }
}
