import Abuse
import Gateway
import HTTP
import Net
import Policy
import Primitives
import Store
import Telemetry

/// Gathers the statistics of all loops, and those that the store has for the fleet.
final class Overview {

    private static let sampleSize: Int = 2000

    private let runtime: LoopRuntime
    private let loops: [LoopBound<LoopRuntime>]
    private let main: HTTPServer?

    private var sample: JSON = .null
    private var sampleExpires: Deadline = .longAgo

    init(_ runtime: LoopRuntime, among loops: [LoopBound<LoopRuntime>], main: HTTPServer?) {
        self.runtime = runtime
        self.loops = loops
        self.main = main

    }

    /// Only the copying is done on the loops.
    func metrics() async throws -> MetricsSnapshot {
        var tallies = [runtime.services.counters.snapshot, await gauges()]
        var snapshots: [MetricsSnapshot] = []
        for bound in loops {
            tallies += try await bound.use { [$0.state.counters.snapshot, $0.state.admissionQueue.metrics] }
            snapshots += try await bound.use { [$0.state.requestMetrics.snapshot, $0.state.callerMetrics.snapshot] }
        }
        return { [tallies, snapshots] in
            (snapshots.map { $0() } + tallies).reduce(into: MetricsRegistry()) { $0.merge($1) }
        }
    }

    private func gauges() async -> MetricsRegistry {
        let services = runtime.services
        let assembly = runtime.assembly
        var all = MetricsRegistry()
        all.add(.policyInfo, [assembly.configuration.policy.digest, attestgateVersion])
        let relaxed = services.fleet.override?.relaxation
        for relaxation in Relaxation.allCases {
            all.add(.override, [relaxation.rawValue], relaxation == relaxed ? 1 : 0)
        }
        for (signal, count) in services.abuse.findings.counts(at: services.clock()) {
            all.add(.findings, [signal.rawValue], assembly.configuration.policy.signals.enabled.has(signal) ? count : 0)
        }
        all.add(.blocks, [], services.abuse.blocks.count)
        all.add(.epochChanges, [], 0)
        all.add(.storeUp, [], services.revocations.isUp ? 1 : 0)
        all.add(.reloadFailed, [], services.lastReloadFailed.load(ordering: .relaxed) ? 1 : 0)
        all.add(.connections, [], main?.openConnections ?? 0)
        all.add(.inFlight, [], services.requests.count)
        all.add(.bufferedBytes, [], main?.bufferedBytes ?? 0)
        all.add(.heldBytes, [], services.heldBodies.used)
        all.add(.droppedLogLines, [], services.log.droppedLines)
        if let device = assembly.configuration.tokenKeys.signers[0] as? DeviceSigner {
            all.add(.vendorUp, ["signer"], device.outage == nil ? 1 : 0)
        }
        for file in assembly.configuration.certificates {
            all.counts[.init(metric: .certificateExpiry, labels: [file.use, file.name])] = file.end?.seconds
        }
        for upstream in assembly.upstreams { all.add(.upstreamsUp, [upstream.name], upstream.client.health.up) }
        for platform in assembly.platforms.services {
            all.merge(await platform.gauges(isStoreUp: services.revocations.isUp))
        }
        return all
    }

    /// What the console draws.
    func json() async throws -> JSON {
        let snapshot = try await metrics()
        let series = await inBackground {
            var series: [String: [JSON]] = [:]
            for (key, count) in snapshot().counts {
                let labels = zip(key.metric.description.labels, key.labels).map { JSON.Member($0, $1.json) }
                series[key.metric.rawValue, default: []].append(.object(labels + [JSON.Member("value", count.json)]))
            }
            return series.json
        }
        let assembly = runtime.assembly
        let policy = assembly.configuration.policy

        let common = JSON.of([
            "version": attestgateVersion,
            "tiers": policy.tiers.names, "metrics": series,
            "fleet": await fleetSample(),
        ])
        return .object((common.members ?? []) + assembly.platforms.services.flatMap(\.overviewMembers))
    }

    private func fleetSample() async -> JSON {
        let now = runtime.state.loop.now
        guard now >= sampleExpires else { return sample }
        guard runtime.services.revocations.isUp else { return .null }
        sampleExpires = now + .seconds(10)
        sample = (try? await readSample()) ?? .null
        return sample
    }

    /// Tiers and fraud metrics of some stored installs. Ids are hashes, so the first ones found are a fair sample.
    private func readSample() async throws -> JSON {
        let installs = runtime.installs
        var records: [InstallRecord] = []
        var cursor: String?
        for _ in 0..<20 {
            let page = try await installs.page(after: cursor)
            records += page.records
            cursor = page.cursor
            if cursor == nil || records.count >= Self.sampleSize { break }
        }
        var tiers: [String: [String: Int]] = [:]
        var fraud: [String: Int] = [:]
        for summary in try await installs.summaries(of: records) {
            tiers[summary.record.install.platform, default: [:]][summary.tier ?? "none", default: 0] += 1
            for value in summary.facts[.fraudMetric] { fraud[value, default: 0] += 1 }
        }
        return .of(["installs": records.count, "is_complete": cursor == nil, "tiers": tiers, "fraud_metric": fraud])
    }
}
