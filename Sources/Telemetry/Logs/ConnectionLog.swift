import Gateway
import HTTP
import Primitives

/// Counts and logs the connections that a server ended with no request to answer.
package final class ConnectionLog {
    /// For each loop. The metric counts the rest.
    private static let linesPerSecond: Int = 100

    private let log: Log
    private let counters: Counters
    private let clocks: Clocks
    private var second: Int = 0
    private var lines: Int = 0

    package init(log: Log, counters: Counters, clocks: Clocks) {
        self.log = log
        self.counters = counters
        self.clocks = clocks
    }

    package func note(_ fault: ConnectionFault, from peer: IPAddress) {
        counters.count(.refusedConnections, fault.rawValue)
        let now = clocks.monotonic() / 1_000_000
        lines = now == second ? lines + 1 : 1
        second = now
        guard lines <= Self.linesPerSecond else { return }
        log.event("connection_refused", ["client": peer.description, "reason": fault.rawValue])
    }
}
