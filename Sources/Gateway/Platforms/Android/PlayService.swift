import Net
import PlayIntegrity
import Policy

/// Decodes standard integrity tokens at Google.
struct PlayService {
    private static let maximumInFlight: Int = 256

    /// By package.
    let breakers: CircuitBreakers
    private let inFlight: ConcurrencyLimit
    private let origin: String
    private let dependencies: PlatformDependencies

    init(_ dependencies: PlatformDependencies) {
        self.dependencies = dependencies
        origin = dependencies.policy.vendors.googleDecodeURL?.origin ?? "https://playintegrity.googleapis.com"
        inFlight = dependencies.shared.object(named: "google", make: ConcurrencyLimit.init)
        breakers = dependencies.shared.object(named: "google") {
            CircuitBreakers(longestPause: .seconds(30), clock: dependencies.clock)
        }
    }

    /// `charge` takes the call from the budget, and is asked only when the call will really be made.
    func decode(
        _ token: String, package: String, _ source: GoogleCredentials.Source,
        charge: () async throws(Failure) -> Void
    ) async throws(Failure) -> Verdict {
        let breaker = breakers[package]
        let paused = Failure.vendorOutage("breaker_open", "Google has kept failing, and is not called for a moment")
        guard !breaker.isPausing else { throw paused }
        guard inFlight.acquire(limit: Self.maximumInFlight) else {
            throw Failure(
                .vendorUnavailable, "too_many_calls", "expected at most \(Self.maximumInFlight) calls to Google at once"
            )
        }
        defer { inFlight.release() }
        do { _ = try await accessToken(from: source) } catch { throw counted(error, by: breaker) }
        try await charge()
        // After the charge, or a caller with no share left could take every trial call and never make it.
        guard breaker.admit() else { throw paused }
        do {
            let url = origin + "/v1/\(package):decodeIntegrityToken"
            var reply = try await call(url, token: token, source)
            if reply.status == 401 { reply = try await call(url, token: token, source) }
            let verdict = try Self.verdict(in: reply)
            breaker.succeeded()
            dependencies.counters.count(.vendorCalls, "google", "ok")
            return verdict
        } catch { throw counted(error, by: breaker) }
    }

    func accessToken(from source: GoogleCredentials.Source) async throws(Failure) -> String {
        try await credentials(source).accessToken(using: vendors(), at: dependencies.clock())
    }

    private func credentials(_ source: GoogleCredentials.Source) -> GoogleCredentials {
        dependencies.shared.object(named: source.identity) { GoogleCredentials(source) }
    }

    private func vendors() throws(Failure) -> any VendorClient {
        guard let vendors = dependencies.vendors else { throw .vendorOutage("unreachable", "no vendor is called here") }
        return vendors
    }

    /// Any answer but an outage shows that Google is there.
    private func counted(_ failure: Failure, by breaker: CircuitBreaker) -> Failure {
        guard failure.code != .overloaded else { return failure }
        if failure.kind == .outage { breaker.failed() } else { breaker.succeeded() }
        dependencies.counters.count(.vendorCalls, "google", failure.reason)
        return failure
    }

    private func call(_ url: String, token: String, _ source: GoogleCredentials.Source) async throws(Failure)
        -> VendorReply
    {
        let access = try await accessToken(from: source)
        let vendors = try vendors()
        let request = VendorRequest(
            url: url, headers: [("Authorization", "Bearer " + access), ("Content-Type", "application/json")],
            body: JSON.of(["integrityToken": token]).encoded)
        let reply: VendorReply
        do { reply = try await vendors.send(request) } catch {
            throw .unanswered(error, "unreachable", by: "Google")
        }
        if reply.status == 401 { credentials(source).forget(access) }
        return reply
    }

    /// A client can bring about a 400, 403 or 429, so none of them is an outage.
    private static func verdict(in reply: VendorReply) throws(Failure) -> Verdict {
        if reply.status == 200 {
            do { return try Verdict(json: reply.body) } catch {
                throw .vendorOutage("bad_reply", "Google's reply is no verdict: \(error)")
            }
        }
        // The status alone does not tell the causes of a 403 apart.
        let error = reply.json["error"]
        let words =
            [error["status"]] + (error["details"].array ?? []).prefix(3).map { $0["reason"] } + [error["message"]]
        let said = "Google answered \(reply.status) " + words.compactMap(\.string).joined(separator: " ").clipped()
        switch reply.status {
        case 400: throw Failure(.evidenceInvalid, "google_400", "\(said): it cannot decode the token")
        case 403:
            throw Failure(
                .vendorUnavailable, "google_403",
                "\(said): the token is from another project, the API is off, or the service account's project is not linked to the app"
            )
        case 429:
            throw Failure(
                .vendorUnavailable, "google_429", "\(said): the quota is spent",
                retryAfter: TimeSpan.minutes(10).jittered)
        case 401: throw .vendorOutage("google_401", "\(said): it refuses the service account's access token")
        case 500...: throw .vendorOutage("google_5xx", said)
        default: throw Failure(.vendorUnavailable, "google_other", said)
        }
    }
}
