import HTTP
import Net
import Policy
import Primitives
import Store

/// Gathers the figures of all loops, and those that the store has for the fleet.
final class Overview {
    private static let step: TimeSpan = .seconds(2)
    private static let keptSteps: Int = 900
    static let sampleSize: Int = 2000

    private let worker: Worker
    private let workers: [LoopBound<Worker>]
    private let main: HTTPServer
    /// Running totals by outcome, one entry a step.
    private var timeline: [JSON] = []
    private var sample: (json: JSON, until: Deadline) = (.null, .longAgo)

    init(_ worker: Worker, among workers: [LoopBound<Worker>], main: HTTPServer) {
        self.worker = worker
        self.workers = workers
        self.main = main
        worker.every(Self.step) { [self] in
            var totals = ["time": worker.services.clock().milliseconds]
            for bound in workers { totals.merge(try await bound.use(\.recorder.totalsByOutcome), uniquingKeysWith: +) }
            timeline = timeline.suffix(Self.keptSteps) + [totals.json]
        }
    }

    func everything() async throws -> MetricsRegistry {
        let services = worker.services
        let configuration = worker.configuration
        var all = services.counters.snapshot
        for bound in workers { all.merge(try await bound.use(\.recorder.snapshot)) }
        all.add(.epochChanges, [], 0)
        all.add(.storeUp, [], services.watch.isUp ? 1 : 0)
        all.add(.vendorUp, ["google"], services.play.breakers.areAllClosed ? 1 : 0)
        all.add(.vendorUp, ["apple"], services.appleBreakers.areAllClosed ? 1 : 0)
        all.add(.reloadFailed, [], services.lastReloadFailed.load(ordering: .relaxed) ? 1 : 0)
        all.add(.connections, [], main.openConnections)
        all.add(.inFlight, [], services.requests.used)
        all.add(.heldBytes, [], services.heldBodies.used)
        all.add(.droppedLogLines, [], services.log.droppedLines)
        for upstream in worker.upstreamHealth { all.add(.upstreamsUp, [upstream.name], upstream.up) }
        if configuration.revocationListURL != nil {
            all.add(
                .revocationListAge, [],
                (services.clock() - (services.keyRevocations.fetchedAt ?? services.startedAt)).seconds)
        }
        for app in configuration.policy.apps {
            guard let android = app.android, android.credentials != nil else { continue }
            all.add(.decodesBudget, [app.name], android.dailyDecodes)
            let budget = DecodeBudget(app: app.name, daily: android.dailyDecodes, at: services.clock())
            if services.watch.isUp, let spent = try? await budget.spent(in: worker.store) {
                all.add(.decodesSpent, [app.name], spent)
            }
        }
        return all
    }

    /// What the dashboard draws.
    func json() async throws -> JSON {
        var metrics: [String: [JSON]] = [:]
        for (key, count) in try await everything().counts {
            let labels = zip(key.metric.description.labels, key.labels).map { JSON.Member($0, $1.json) }
            metrics[key.metric.rawValue, default: []].append(.object(labels + [JSON.Member("value", count.json)]))
        }
        let policy = worker.configuration.policy
        let now = worker.services.clock()
        let routes = policy.routes.all.map {
            JSON.of([
                "name": $0.name, "proof": $0.requirements.proof.rawValue, "tier": $0.requirements.tier,
                "mode": $0.requirements.mode,
            ])
        }
        return .of([
            "version": attestgateVersion, "started_at": worker.services.startedAt, "routes": routes,
            "tiers": policy.tiers.names,
            "has_candidate": worker.configuration.candidate != nil, "fraud_threshold": policy.alerts.fraudMetric,
            "quota_resets_at": DecodeBudget.nextReset(after: now), "metrics": metrics, "timeline": timeline,
            "fleet": await fleetSample(),
        ])
    }

    /// Tiers and fraud metrics of some stored installs. Ids are hashes, so the first ones found are a fair sample.
    private func fleetSample() async -> JSON {
        guard worker.loop.now >= sample.until, worker.services.watch.isUp else { return sample.json }
        sample.until = worker.loop.now + .seconds(10)
        var records: [InstallRecord] = []
        var cursor: String? = nil
        do {
            for _ in 0..<20 {
                let page = try await worker.desk.page(after: cursor)
                records = records + page.records
                cursor = page.cursor
                if cursor == nil || records.count >= Self.sampleSize { break }
            }
            var tiers: [String: [String: Int]] = [:]
            var fraud: [String: Int] = [:]
            for summary in try await worker.desk.summaries(of: records) {
                tiers[summary["platform"].string ?? "", default: [:]][summary["tier"].string ?? "", default: 0] += 1
            }
            for value in records.flatMap({ Facts($0.install.facts)[.fraudMetric] }) { fraud[value, default: 0] += 1 }
            sample.json = .of([
                "installs": records.count, "is_complete": cursor == nil, "tiers": tiers, "fraud_metric": fraud,
            ])
        } catch { sample.json = .null }
        return sample.json
    }

    /// The newest first. `query` is looked for in every field.
    func refusals(matching query: String) async throws -> [JSON] {
        var all: [AccessRecord] = []
        for bound in workers { all += try await bound.use(\.recorder.recentRefusals) }
        let found = all.sorted { $0.time > $1.time }.lazy.map(\.json).filter { record in
            query.isEmpty || record.members?.contains { $0.value.string?.contains(query) == true } == true
        }
        return Array(found.prefix(50))
    }
}
