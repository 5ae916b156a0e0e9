import AppAttest
import HTTP
import Net
import Policy
import Store

/// The scheme of apps that sign every request with App Attest itself.
extension Worker {
    private static let timestampWindow: TimeSpan = .minutes(5)

    func beginSignedRequests(_ visit: Visit) async throws -> JSON {
        let challenge = try await issue(.signedRequests, visit)
        return .of(["sessionId": challenge.text, "nonce": challenge.nonce])
    }

    func enrollForSignedRequests(_ visit: Visit) async throws -> JSON {
        let body = try await readJSON(visit)
        let attestation = try body.text("attestation")
        let challenge = try Challenge(body["sessionId"].string ?? body.text("session_id"), for: .signedRequests)
        try await limitAddress(of: visit)
        let apps = visit.policy.apps.filter { $0.apple?.signedRequests ?? .off != .off }
        let enrolment = try AppleAdapter(worker: self, visit: visit).verify(
            attestation, clientDataHash: challenge.nonce.sha256, apps: apps)
        try await consume(challenge)
        _ = try await classify(store(enrolment, visit), visit)
        return .of(["keyId": enrolment.install.attestKey?.point.sha256.base64])
    }

    func checkSignedRequest(_ visit: Visit) async throws -> Claim {
        guard let signature = try visit.request.headers.single("x-signature", else: .proofInvalid),
            let stamp = try visit.request.headers.single("x-timestamp", else: .proofInvalid)
        else { throw Refusal(.proofMissing, "signed_request", "expected X-Timestamp and X-Signature beside X-Key-ID") }
        guard let keyID = try visit.request.headers.single("x-key-id", else: .proofInvalid)?.base64Decoded,
            keyID.count == 32,
            let time = Timestamp(rfc3339: stamp.text)
        else {
            throw Refusal(
                .proofInvalid, "signed_request", "expected a base64 key ID of 32 bytes and an RFC 3339 timestamp")
        }
        let request = visit.request
        // The signed text has no other way to tell where the target ends.
        guard !request.target.contains(UInt8(ascii: "|")), !request.method.contains("|") else {
            throw Refusal(.requestMalformed, "separator", "expected a target without a raw |")
        }
        guard visit.now - time <= Self.timestampWindow, time - visit.now <= Self.timestampWindow else {
            throw Refusal(
                .timestampStale, "clock", "expected a timestamp within 5 minutes of \(visit.now), saw \(time)")
        }
        let body = try await holdBody(of: visit, limit: visit.policy.limits.maxSignedBody)

        return Claim(unproved: nil) { [self] in
            let record = try await standingInstall(keyID.base64URL)
            guard let mode = visit.policy.app(named: record.install.app)?.apple?.signedRequests, mode != .off else {
                throw Refusal(
                    .appNotAllowed, "signed_requests",
                    "expected an app with `signed_requests`, saw \(record.install.app)")
            }
            let signed =
                "\(request.method)|".bytes + (mode == .pathOnly ? request.path : request.target)
                + "|\(stamp.text)|".utf8
            let pending = try AppleAdapter(worker: self, visit: visit)
                .check(signature.text, of: record.install, clientDataHash: (signed + body).sha256)
            try requireCountersKept(since: time)
            let fresh = try await pending()
            try requireCountersKept(since: time)
            let subject = try await classify(store(fresh, on: record, visit, isRoutine: true), visit)
            return Identity(subject: subject, level: .signed, token: try statement(of: subject, visit))
        }
    }

    /// A counter that was lost would let an earlier request be replayed.
    private func requireCountersKept(since time: Timestamp) throws {
        guard let lostAt = store.knownEpoch?.lostAt, time < lostAt else { return }
        throw Refusal(
            .timestampStale, "epoch",
            "expected a timestamp after \(lostAt), when the store may have lost counters, saw \(time)")
    }
}

extension Challenge {
    fileprivate var nonce: String { "nonce.\(text)".sha256.base64URL }
}
