import Gateway
import Net
import Platforms
import Policy
import Primitives
import Store

/// What `check --connect` found of one thing.
package struct ProbeResult: Sendable {
    package enum Status: String, Sendable { case ok, warning, failed, skipped }

    package let subject: String
    package let status: Status
    package let detail: String
}

extension Configuration {
    /// Tries the store, every upstream address, the vendor credentials and keys on a device. Only what was shown to work is `ok`.
    package func probe(on loop: EventLoop) async throws -> [ProbeResult] {
        try await loop.run { [self] in
            let absent = absentStore
            var results = absent.map { [$0] } ?? []
            for probe in (absent == nil ? [storeProbe(on: loop)] : []) + upstreamProbes(on: loop)
                + vendorProbes(on: loop)
                + policy.deviceProbes
            {
                do {
                    switch try await probe.run() {
                    case .proved(let what, let warnings):
                        results.append(ProbeResult(subject: probe.subject, status: .ok, detail: what))
                        results += warnings.map { ProbeResult(subject: probe.subject, status: .warning, detail: $0) }
                    case .unproved(let why):
                        results.append(ProbeResult(subject: probe.subject, status: .warning, detail: why))
                    }
                } catch {
                    results.append(ProbeResult(subject: probe.subject, status: .failed, detail: "\(error)"))
                }
            }
            return results + untried
        }
    }

    /// Opening a SQLite store would make it.
    private var absentStore: ProbeResult? {
        guard case .sqlite(let path) = policy.store, !File.exists(path) else { return nil }
        if let slash = path.lastIndex(of: "/"), !File.exists(String(path[...slash])) {
            return ProbeResult(subject: "store", status: .failed, detail: "\(path[...slash]) does not exist; make it")
        }
        return ProbeResult(subject: "store", status: .skipped, detail: "\(path) does not exist yet; `serve` makes it")
    }

    /// What only real traffic can try.
    private var untried: [ProbeResult] {
        let decodes = policy.apps.filter { $0.android?.classicKeys != nil }.map {
            ("Play keys of \($0.name)", "only a phone's token shows that they are the app's")
        }
        let recalls = policy.apps.filter { $0.android?.recallBit != nil }.map {
            ("device recall of \($0.name)", "only a phone's token shows that Google has turned it on")
        }
        let balancers = policy.callers.filter { caller in
            caller.conditions.contains { if case .jwt(let rule) = $0 { rule.loadBalancers != nil } else { false } }
        }.map { ("keys of the caller \($0.name)", "only a sign-in names a key to fetch") }
        let webhook = policy.alerts.webhook == nil ? [] : [("alert webhook", "a test would raise an alert")]
        let collector = tracing == nil ? [] : [("trace collector", "no span is sent")]
        return (decodes + recalls + balancers + webhook + collector).map {
            ProbeResult(subject: $0.0, status: .skipped, detail: $0.1)
        }
    }

    private func storeProbe(on loop: EventLoop) -> Probe {
        Probe("store") { [self] in
            let source = try StoreSource(policy.store, role: .tool(creating: false)) { .now }
            return try await source.withStore(on: loop) { store in
                let name = Bytes.random(16).base64URL
                try await store.addChallenge(name, ttl: .minutes(1))
                guard try await store.consumeChallenge(name) else { throw OperatorError("it did not keep a write") }
                return .proved("it keeps a write", warnings: try await store.warnings())
            }
        }
    }

    private func upstreamProbes(on loop: EventLoop) -> [Probe] {
        zip(policy.upstreams, upstreams).flatMap { upstream, settings in
            settings.addresses.map { url in
                Probe("upstream \(upstream.name) at \(url.origin)") {
                    try await UpstreamProbe(url: url, settings: settings, loop: loop).run()
                }
            }
        }
    }

    private func vendorProbes(on loop: EventLoop) -> [Probe] {
        // No vendor's probe uses the store, and one with no address connects to nothing.
        let unused = RedisStore(RedisTarget(), on: loop) { .now }
        let dependencies = PlatformDependencies(
            policy: policy, store: unused, loop: loop, clock: { .now }, vendors: CurlClient())
        let fetcher = KeySetFetcher(
            cache: KeySetCache(), store: unused, vendors: CurlClient(), clock: { .now }, log: nil, counters: Counters())
        return PlatformAdapters(platforms, dependencies).services.flatMap(\.probes)
            + CallerAuthenticator(policy.callers, keys: callerKeys, fetcher: fetcher, on: loop).probes
    }
}
