import Net

/// The memory that a call to an upstream holds, which counts as that of the client whose request it carries.
struct Charge {
    /// Not retained, which spares each request two atomic operations. `end` must come before the exchange is gone.
    private(set) unowned(unsafe) var payer: (any Exchange)?
    private var amount: Int = 0

    mutating func begin(for client: (any Exchange)?) { payer = client }

    /// Counts whole steps, so that a short message causes no call. False if it grew, and the client has lost its
    /// connection.
    @inline(__always) mutating func set(to bytes: Int) -> Bool {
        let change = bytes / Connection.heldStep * Connection.heldStep - amount
        guard change != 0, let payer else { return true }
        amount += change
        return payer.charge(change) || change < 0
    }

    mutating func end() {
        _ = set(to: 0)
        payer = nil
    }
}
