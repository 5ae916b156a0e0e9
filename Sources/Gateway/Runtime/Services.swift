import Primitives
import Synchronization
import Transport

/// What all loops of one gateway share. It outlives reloads.
final class Services: Sendable {
    let clock: WallClock
    let log: Log
    let counters: SharedTally = SharedTally()
    let versions: VersionLabels = VersionLabels()
    let watch: StoreWatch
    let play: PlayService
    let keyRevocations: KeyRevocations = KeyRevocations()
    let appleBreakers: CircuitBreakers
    let alerts: AlertMemory = AlertMemory()
    let requests: Budget = Budget()
    let heldBodies: Budget = Budget()
    let isDraining: Atomic<Bool> = Atomic(false)
    let lastReloadFailed: Atomic<Bool> = Atomic(false)
    let startedAt: Timestamp

    init(clock: @escaping WallClock, log: Log) {
        (self.clock, self.log, startedAt) = (clock, log, clock())
        watch = StoreWatch(log: log, counters: counters, clock: clock)
        play = PlayService(counters: counters, clock: clock)
        appleBreakers = CircuitBreakers(longestPause: .minutes(30), clock: clock)
    }
}
