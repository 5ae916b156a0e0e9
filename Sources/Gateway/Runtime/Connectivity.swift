import HTTP
import Net
import Policy
import Primitives
import Store

extension Configuration {
    package struct Probe: Sendable {
        package enum Result: String, Sendable { case ok, warning, failed }

        package let subject: String
        package let result: Result
        package let detail: String
    }

    /// Tries the store, every upstream address and the vendor credentials. It spends no quota.
    package func probe(on loop: EventLoop) async throws -> [Probe] {
        try await loop.run { [self] in
            var found: [Probe] = []
            func attempt(_ subject: String, _ work: () async throws -> [String]) async {
                do {
                    found +=
                        try await [Probe(subject: subject, result: .ok, detail: "")]
                        + work().map { Probe(subject: subject, result: .warning, detail: $0) }
                } catch {
                    found.append(
                        Probe(subject: subject, result: .failed, detail: (error as? Refusal)?.detail ?? "\(error)"))
                }
            }
            await attempt("store") { try await probeStore(on: loop) }
            for (named, settings) in zip(policy.upstreams, upstreams) {
                for url in settings.addresses {
                    await attempt("upstream \(named.name) at \(url.origin)") {
                        let tls = url.isSecure ? settings.tls : nil
                        try await Connection.open(
                            url.endpoint, tls: tls, on: loop, until: loop.now + settings.connectTimeout
                        ).close()
                        return []
                    }
                }
            }
            for app in appNames {
                if let google = play[app]?.credentials {
                    await attempt("Google credentials of \(app)") {
                        try await google.accessToken(at: .now).isEmpty ? ["the token is empty"] : []
                    }
                }
                if let apple = appleCredentials[app] { await attempt("Apple key of \(app)") { try await probe(apple) } }
            }
            if let url = revocationListURL {
                await attempt("Google's revocation list") {
                    try await KeyRevocations.fetch(url).0.serials.isEmpty ? ["it is empty"] : []
                }
            }
            return found
        }
    }

    private func probeStore(on loop: EventLoop) async throws -> [String] {
        if case .sqlite(let path) = policy.store, !File.exists(path) {
            return ["\(path) does not exist yet; `serve` makes it"]
        }
        let store = try StoreSource(policy.store, role: .tool(creating: false), clock: { .now }).store(on: loop) {
            .now
        }
        do {
            _ = try await store.epoch()
            let warnings = try await store.warnings()
            await store.close()
            return warnings
        } catch {
            await store.close()
            throw error
        }
    }

    /// With no receipt to send, a 400 shows that Apple took the token.
    private func probe(_ apple: AppleCredentials) async throws -> [String] {
        let status = try await apple.send([], isProduction: true, policy.vendors, at: .now).status
        guard status != 401 else {
            throw OperatorError("Apple refuses the token; check team_id, key_id and that the key has DeviceCheck")
        }
        return status == 400 ? [] : ["Apple answered \(status), which says nothing about the key"]
    }
}
