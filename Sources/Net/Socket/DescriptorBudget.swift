import CPOSIX

/// Divides the limit on open files, so that clients cannot take the descriptors that the rest of the process needs.
///
/// A reserve is left for the store, vendors and files. Clients and upstreams share the rest, and neither side may take
/// more than three quarters of it.
package final class DescriptorBudget: Sendable {
    /// The budget of this process, whose limit is first raised as far as it may be.
    package static let process: DescriptorBudget = {
        Listener.raiseDescriptorLimit()
        let limit = sysconf(Int32(_SC_OPEN_MAX))
        return DescriptorBudget(limit: limit > 0 ? min(limit, 1 << 30) : 1 << 30)
    }()

    /// The limit on open files.
    package let limit: Int
    /// Accepted connections, on every port.
    package let clients: ConcurrencyLimit = ConcurrencyLimit()
    /// Connections to upstreams, idle ones included.
    package let upstreams: ConcurrencyLimit = ConcurrencyLimit()
    private let shared: Int

    package init(limit: Int) {
        self.limit = limit
        shared = limit - min(limit / 4, 2048)
    }

    /// How many connections from clients there may be at present.
    package var clientLimit: Int { min(shared * 3 / 4, shared - upstreams.used) }

    /// How many connections to upstreams there may be at present.
    package var upstreamLimit: Int { max(shared / 4, min(shared * 3 / 4, shared - clients.used)) }
}
