import HTTP
import Policy
import Primitives

/// Tells an API whom a request is from. For one loop.
final class IdentityHeaders {
    static let names: [StaticString] = [
        "X-Attest-Status", "X-Attest-Install", "X-Attest-App", "X-Attest-Platform", "X-Attest-Tier", "X-Attest-Proof",
        "X-Attest-Token", "X-Attest-Step-Up-User", "X-Attest-Reason",
    ]

    /// A proxy's configuration need not overwrite these, so forward auth refuses a client that sends one.
    static let optionalNames: [StaticString] = [
        "X-Attest-Caller", "X-Attest-Subject", "X-Attest-Signals", "X-Attest-Request-Id", "X-Attest-Facts",
    ]

    /// The lines that are the same for many installs, which are quicker to copy than to write.
    private final class SharedLines {
        private let app: String
        private let platform: Platform
        private let tier: String
        private let proof: String
        let headers: Headers

        init(_ claims: InstallClaims, proof: String) {
            app = claims.app
            platform = claims.platform
            tier = claims.tier
            self.proof = proof
            headers = Headers([
                ("X-Attest-Status", "verified"), ("X-Attest-App", app), ("X-Attest-Platform", platform.rawValue),
                ("X-Attest-Tier", tier), ("X-Attest-Proof", proof),
            ])
        }

        func areFor(_ claims: InstallClaims, proof: String) -> Bool {
            platform == claims.platform && tier == claims.tier && app == claims.app && self.proof == proof
        }
    }

    private static let maximumRecent: Int = 16

    private var recent: [SharedLines] = []

    func add(of request: Authorized, to headers: inout Headers) {
        switch request.status {
        case .public:
            headers.add("X-Attest-Status", "public")
        case .unverified(let failure):
            headers.add("X-Attest-Status", "unverified")
            headers.add("X-Attest-Reason", failure.code.rawValue)
            // No token, which an API may take as proof that the request passed.
            guard let app = request.identifiedApp else { return }
            let lines = sharedLines(for: app.claims, proof: app.proofName).headers
            headers.add(contentsOf: Headers(lines.pairs.filter { $0.name != "X-Attest-Status" }))
            add(app.claims, to: &headers)
        case .verified(.caller(let principal), _):
            headers.add("X-Attest-Status", "caller")
            headers.add("X-Attest-Caller", principal.caller.name)
            if let subject = principal.subject { headers.add("X-Attest-Subject", subject.percentEncodedForHeader) }
        case .verified(.app(let app), let stepUpUser):
            add(verified: app, to: &headers)
            if let stepUpUser { headers.add("X-Attest-Step-Up-User", stepUpUser) }
        }
    }

    @inline(never)
    private func add(verified app: AppPrincipal, to headers: inout Headers) {
        headers.add(contentsOf: sharedLines(for: app.claims, proof: app.proofName).headers)
        add(app.claims, to: &headers)
        app.upstreamToken?.withSpan { headers.add("X-Attest-Token", $0) }
    }

    @inline(__always)
    private func add(_ claims: InstallClaims, to headers: inout Headers) {
        headers.add("X-Attest-Install", claims.id)
        if case let signals = claims.signals, !signals.isEmpty { headers.add("X-Attest-Signals", signals.description) }
    }

    private func sharedLines(for claims: InstallClaims, proof: String) -> SharedLines {
        for lines in recent where lines.areFor(claims, proof: proof) { return lines }
        let lines = SharedLines(claims, proof: proof)
        recent = [lines] + recent.prefix(Self.maximumRecent - 1)
        return lines
    }
}

extension Classifier {
    /// For `X-Attest-Facts`. The request is let through, so it goes on without its facts if they cannot be read.
    func facts(of request: Authorized, at now: Timestamp, _ record: inout RequestRecord) async -> Facts? {
        guard let app = request.identifiedApp, request.decision.failure?.code != .storeUnavailable else { return nil }
        do { return try await facts(of: app.claims, at: now) } catch {
            record.note = "the facts could not be read: \(error)"
            return nil
        }
    }
}
