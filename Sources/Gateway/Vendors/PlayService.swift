import HTTP
import Net
import PlayIntegrity
import Policy

/// Decodes standard integrity tokens at Google.
final class PlayService: Sendable {
    static let maximumInFlight: Int = 256

    /// By package.
    let breakers: CircuitBreakers
    private let inFlight: ConcurrencyLimit = ConcurrencyLimit()
    private let counters: SharedMetrics
    private let clock: WallClock

    init(counters: SharedMetrics, clock: @escaping WallClock) {
        self.counters = counters
        self.clock = clock
        breakers = CircuitBreakers(longestPause: .seconds(30), clock: clock)
    }

    /// `charge` takes the call from the budget, and is asked only when the call will really be made.
    func decode(
        _ token: String, package: String, _ credentials: GoogleCredentials, _ vendors: Policy.Vendors,
        charge: () async throws -> Void
    ) async throws -> Verdict {
        let breaker = breakers[package]
        let paused = Refusal.vendorDown("breaker_open", "Google has kept failing, and is not called for a moment")
        guard !breaker.isPausing else { throw paused }
        guard inFlight.acquire(limit: Self.maximumInFlight) else {
            throw Refusal(
                .vendorUnavailable, "too_many_calls", "expected at most \(Self.maximumInFlight) calls to Google at once"
            )
        }
        defer { inFlight.release() }
        let url =
            (vendors.googleDecodeURL?.origin ?? "https://playintegrity.googleapis.com")
            + "/v1/\(package):decodeIntegrityToken"
        do {
            _ = try await credentials.accessToken(at: clock())
            try await charge()
            // After the charge, or a caller with no share left could take every trial call and never make it.
            guard breaker.admit() else { throw paused }
            var reply = try await call(url, token: token, credentials)
            if reply.status == 401 { reply = try await call(url, token: token, credentials) }
            let verdict = try Self.verdict(in: reply)
            breaker.succeeded()
            counters.count(.vendorCalls, "google", "ok")
            return verdict
        } catch let refusal as Refusal
            where refusal.isOutage && refusal.reason != paused.reason || refusal.reason.hasPrefix("google_")
        {
            if refusal.isOutage { breaker.failed() } else { breaker.succeeded() }
            counters.count(.vendorCalls, "google", refusal.reason)
            throw refusal
        }
    }

    private func call(_ url: String, token: String, _ credentials: GoogleCredentials) async throws -> WebClient.Reply {
        let access = try await credentials.accessToken(at: clock())
        let request = WebClient.Request(
            url: url, headers: ["Authorization: Bearer " + access, "Content-Type: application/json"],
            body: JSON.of(["integrityToken": token]).encoded)
        do {
            let reply = try await WebClient.send(request)
            if reply.status == 401 { credentials.forget(access) }
            return reply
        } catch { throw Refusal.vendorDown("unreachable", "Google did not answer: \(error)") }
    }

    /// A client can bring about a 400, 403 or 429, so none of them is an outage.
    private static func verdict(in reply: WebClient.Reply) throws -> Verdict {
        let said = "Google answered \(reply.status) \(reply.json["error"]["status"].string?.clipped(to: 40) ?? "")"
        switch reply.status {
        case 200:
            do { return try Verdict(json: reply.body) } catch {
                throw Refusal.vendorDown("bad_reply", "Google's reply is no verdict: \(error)")
            }
        case 400: throw Refusal(.evidenceInvalid, "google_400", "\(said): it cannot decode the token")
        case 403:
            throw Refusal(
                .vendorUnavailable, "google_403",
                "\(said): the token is from another project, the API is off, or the service account's project is not linked to the app"
            )
        case 429:
            throw Refusal(
                .vendorUnavailable, "google_429", "\(said): the quota is spent",
                retryAfter: TimeSpan.minutes(10).jittered)
        case 401: throw Refusal.vendorDown("google_401", "\(said): it refuses the service account's access token")
        case 500...: throw Refusal.vendorDown("google_5xx", said)
        default: throw Refusal(.vendorUnavailable, "google_other", said)
        }
    }
}
