import Net
import Primitives

/// What the clients of one server share, on all its loops.
final class ServerShares: Sendable {
    /// Every connection from its acceptance until its work is done.
    let open: ConcurrencyLimit = ConcurrencyLimit()
    /// The connections that are served.
    let connections: FairShare = FairShare()
    /// Connections past the limit, which are told so or have yet to name their client.
    let overflow: FairShare = FairShare()
    let bufferedBytes: FairShare = FairShare()
    /// The trims that are about to follow an eviction.
    let trims: ConcurrencyLimit = ConcurrencyLimit()

    func overflowLimit(_ settings: ServerSettings) -> Int { min(256, max(1, settings.descriptors.limit / 64)) }

    /// The setting, or what the descriptors allow. A few are always allowed, so that one full port shuts no other.
    func connectionLimit(_ settings: ServerSettings) -> Int {
        let onOtherPorts = settings.descriptors.clients.used - open.used
        let affordable = settings.descriptors.clientLimit - onOtherPorts - 2 * overflowLimit(settings)
        return min(settings.maximumConnections, max(affordable, overflowLimit(settings)))
    }

    /// Besides the overflow there is as much room again, for connections that their loop has yet to judge or close.
    func mayAccept(_ settings: ServerSettings) -> Bool {
        open.used < max(connectionLimit(settings), connections.used) + 2 * overflowLimit(settings)
    }
}

/// One connection's part of its server's shares. It must be released.
final class ClientAccount {
    /// Enough for a TLS handshake, or for a request with a long head.
    private static let smallHolding: Int = 96 << 10

    let connection: Connection
    /// The socket's peer, until a PROXY header names another.
    var peer: IPAddress
    /// Why the server ended the connection. The first cause counts.
    private(set) var fault: ConnectionFault?
    /// The connection is kept only to be told that the server is full.
    private(set) var isOverLimit: Bool = false

    private let shares: ServerShares
    private var place: FairShare.Lease?
    private var bytes: FairShare.Lease?
    private var held: Int = 0

    init(_ connection: Connection, from peer: IPAddress, in shares: ServerShares) {
        self.connection = connection
        self.peer = peer
        self.shares = shares
    }

    /// Takes a place in the name of `peer`, or else one in the overflow, or else closes the connection and says false.
    func admit(_ settings: ServerSettings, mayEvict: Bool = true) -> Bool {
        guard fault == nil else { return false }
        release()
        let holder = FairShare.Holder.address(peer)
        let limit = shares.connectionLimit(settings)
        if mayEvict || shares.connections.used < limit {
            place = shares.connections.acquire(for: holder, limit: limit, evict: eviction(.evicted))
        }
        isOverLimit = place == nil
        if isOverLimit {
            place = shares.overflow.acquire(
                for: holder, limit: shares.overflowLimit(settings), evict: eviction(.connectionLimit))
        }
        if place == nil { close(for: .connectionLimit) }
        return place != nil
    }

    /// Counts a change in the memory that the connection holds.
    func hold(_ change: Int, limit: Int) {
        bytes =
            bytes ?? shares.bufferedBytes.acquire(0, for: .address(peer), limit: .max, evict: eviction(.bufferLimit))
        guard let bytes else { return }
        held += change
        guard change > 0 else { return shares.bufferedBytes.shrink(bytes, by: -change) }
        // The last sixteenth is for those that hold little, which may share an address with those that fill the rest.
        let limit = held <= Self.smallHolding ? limit : limit - limit / 16
        if !shares.bufferedBytes.grow(bytes, by: change, limit: limit) { close(for: .bufferLimit) }
    }

    func note(_ fault: ConnectionFault) { self.fault = self.fault ?? fault }

    func release() {
        if let place = place.take() { (isOverLimit ? shares.overflow : shares.connections).release(place) }
        if let bytes = bytes.take() { shares.bufferedBytes.release(bytes) }
    }

    private func close(for fault: ConnectionFault) {
        guard !connection.isClosed else { return }
        note(fault)
        // A reset frees the kernel's buffers too, and no reply that is cut short looks whole.
        connection.close(reset: true)
        if fault == .bufferLimit { MemoryTrim.followEviction(in: shares, on: connection.loop) }
    }

    private func eviction(_ fault: ConnectionFault) -> @Sendable () -> Void {
        let account = LoopBound(self, on: connection.loop)
        return { Task.detached(executorPreference: account.loop) { account.value.close(for: fault) } }
    }
}
