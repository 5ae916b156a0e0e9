import Abuse
import Gateway
import HTTP
import Net
import Platforms
import Primitives
import Synchronization
import Telemetry

/// The world outside the gateway. Tests replace each part, and then need no socket and no real clock.
package struct Environment: Sendable {
    /// Opens one loop's way to an upstream. `previous` served the same one before a reload.
    package typealias Connector =
        @Sendable (UpstreamSettings, EventLoop, _ previous: (any UpstreamClient)?) -> any UpstreamClient

    package var clocks: Clocks = .system
    package var vendors: any VendorClient = CurlClient()
    package var connect: Connector = { Upstream($0, on: $1, replacing: $2 as? Upstream) }

    package init() {}
}

/// What all loops of one gateway share. It outlives reloads.
final class Services: Sendable {
    let environment: Environment
    let log: Log
    let counters: Counters = Counters()
    let versions: VersionLabels = VersionLabels()
    let platforms: PlatformState
    let keySets: KeySetCache = KeySetCache()
    let sealSecrets: SealSecretCache = SealSecretCache()
    let challengeUse: ChallengeUse = ChallengeUse()
    let alertSilences: AlertSilences = AlertSilences()
    let unsupportedCounts: UnsupportedCounts = UnsupportedCounts()
    let spans: SpanExporter
    let revocations: RevocationCache
    let fleet: FleetLink
    let abuse: AbuseState
    let signIns: SignInMemory = SignInMemory()
    let requests: InFlightRequests = InFlightRequests()
    let heldBodies: FairShare = FairShare()
    let proofAllowance: ProofAllowance = ProofAllowance()
    let isDraining: Atomic<Bool> = Atomic(false)
    let lastReloadFailed: Atomic<Bool> = Atomic(false)

    init(_ environment: Environment, log: Log) {
        self.environment = environment
        self.log = log
        spans = SpanExporter(vendors: environment.vendors, log: log, counters: counters)
        fleet = FleetLink(log: log, clock: environment.clocks.wall)
        platforms = PlatformState(clock: environment.clocks.wall)
        abuse = AbuseState(log: log, clock: environment.clocks.wall)
        revocations = RevocationCache(log: log, counters: counters, clocks: environment.clocks, companion: abuse)
    }

    var clock: WallClock { environment.clocks.wall }
}
