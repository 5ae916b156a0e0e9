import Gateway
import HTTP
import Policy
import Primitives
import Store

/// The scheme of apps that sign every request with App Attest itself, and hold no token.
final class SignedRequestAuthenticator: Authenticator {
    struct Verified: Claim {
        fileprivate let installID: String
        fileprivate let signature: String
        fileprivate let stamp: String
        fileprivate let time: Timestamp
        fileprivate let body: Bytes

        var principal: Principal? { nil }
    }

    private static let timestampWindow: TimeSpan = .minutes(5)

    private let adapter: AppleAdapter
    private let store: any Store
    private let parts: InstallParts

    init(adapter: AppleAdapter, store: any Store, parts: InstallParts) {
        self.adapter = adapter
        self.store = store
        self.parts = parts
    }

    func isPresented(in context: RequestContext) -> Bool { context.request.headers["x-key-id"] != nil }

    func verify(_ context: RequestContext, for needs: CredentialNeeds, _ record: inout RequestRecord)
        async throws(Failure) -> Verified
    {
        guard let signature = try context.singleHeader("x-signature", else: .proofInvalid),
            let stamp = try context.singleHeader("x-timestamp", else: .proofInvalid)
        else { throw Failure(.proofMissing, "signed_request", "expected X-Timestamp and X-Signature beside X-Key-ID") }
        guard let keyID = try context.singleHeader("x-key-id", else: .proofInvalid),
            let id = Install.canonicalID(keyID.text), let time = Timestamp(rfc3339: stamp.text)
        else {
            throw Failure(
                .proofInvalid, "signed_request", "expected a base64 key ID of 32 bytes and an RFC 3339 timestamp")
        }
        // The signed text has no other way to tell where the target ends.
        guard !context.request.target.contains(UInt8(ascii: "|")), !context.request.method.contains("|") else {
            throw Failure(.requestMalformed, "separator", "expected a target without a raw |")
        }
        guard context.now - time <= Self.timestampWindow, time - context.now <= Self.timestampWindow else {
            throw Failure(
                .timestampStale, "clock", "expected a timestamp within 5 minutes of \(context.now), saw \(time)")
        }
        let body = try await parts.bodies.wholeBody(of: context)
        return Verified(installID: id, signature: signature.text, stamp: stamp.text, time: time, body: body)
    }

    func confirm(_ claim: Verified, _ context: RequestContext, _ record: inout RequestRecord) async throws(Failure)
        -> Principal
    {
        let stored = try await parts.installs.activeInstall(claim.installID)
        let app = stored.install.app
        guard let mode = context.snapshot.policy.app(named: app)?.apple?.signedRequests, mode != .off else {
            throw Failure(.appNotAllowed, "signed_requests", "expected an app with `signed_requests`, saw \(app)")
        }
        let request = context.request
        let target = mode == .pathOnly ? request.path : request.target
        let signed = "\(request.method)|".bytes + target + "|\(claim.stamp)|".utf8 + claim.body
        let pending = try adapter.verify(assertion: claim.signature, of: stored.install, over: signed.sha256)
        try requireCountersKept(since: claim.time)
        let fresh = try await pending.confirm()
        try requireCountersKept(since: claim.time)

        let install = try await parts.installs.renew(stored, with: fresh, isRoutine: true, at: context.now)
        let claims = try await parts.classifier.classify(install, at: context.now, &record)
        let token = try parts.issuer.upstreamToken(for: claims, at: context.now)
        return .app(AppPrincipal(claims, level: .signed, upstreamToken: token))
    }

    /// A counter that was lost would let an earlier request be replayed.
    private func requireCountersKept(since time: Timestamp) throws(Failure) {
        guard let lostAt = store.knownEpoch?.lostAt, time < lostAt else { return }
        throw Failure(
            .timestampStale, "epoch",
            "expected a timestamp after \(lostAt), when the store may have lost counters, saw \(time)")
    }
}
