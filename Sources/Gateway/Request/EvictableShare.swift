import Net

/// One request's part of something that all share. If its holder has to give way, the request is evicted.
final class EvictableShare {
    private final class Target {
        var context: RequestContext?
    }

    private let resource: FairShare
    private let lease: FairShare.Lease
    private let target: Target

    /// Nil when there is no room, and nobody holds more than `holder` would.
    init?(
        _ amount: Int, of resource: FairShare, for holder: FairShare.Holder, limit: Int, _ context: RequestContext,
        on loop: EventLoop
    ) {
        let target = Target()
        let bound = LoopBound(target, on: loop)
        let lease = resource.acquire(amount, for: holder, limit: limit) {
            Task.detached(executorPreference: loop) { bound.value.context?.evict() }
        }
        guard let lease else { return nil }
        target.context = context
        self.resource = resource
        self.lease = lease
        self.target = target
    }

    func grow(by amount: Int, limit: Int) -> Bool { resource.grow(lease, by: amount, limit: limit) }

    func release() {
        // An HTTP/1.1 exchange goes on to the next request, which a late eviction must not hit.
        target.context = nil
        resource.release(lease)
    }
}
