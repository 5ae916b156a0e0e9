import HTTP
import Net
import Primitives
import Synchronization

/// What all loops of one gateway share. It outlives reloads.
final class Services: Sendable {
    let clock: WallClock
    let log: Log
    let counters: SharedMetrics = SharedMetrics()
    let versions: VersionLabels = VersionLabels()
    let watch: RevocationCache
    let play: PlayService
    let keyRevocations: KeyRevocations = KeyRevocations()
    let appleBreakers: CircuitBreakers
    let alerts: AlertMemory = AlertMemory()
    let requests: ConcurrencyLimit = ConcurrencyLimit()
    let heldBodies: ConcurrencyLimit = ConcurrencyLimit()
    let isDraining: Atomic<Bool> = Atomic(false)
    let lastReloadFailed: Atomic<Bool> = Atomic(false)
    let startedAt: Timestamp

    init(clock: @escaping WallClock, log: Log) {
        self.clock = clock
        self.log = log
        startedAt = clock()
        watch = RevocationCache(log: log, counters: counters, clock: clock)
        play = PlayService(counters: counters, clock: clock)
        appleBreakers = CircuitBreakers(longestPause: .minutes(30), clock: clock)
    }
}
