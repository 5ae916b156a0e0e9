import Gateway
import Net
import PlayIntegrity
import Policy

/// Decodes standard integrity tokens at Google.
struct PlayService {
    /// Its accounts are packages.
    let vendor: VendorGuard
    private let origin: String
    private let dependencies: PlatformDependencies

    init(_ dependencies: PlatformDependencies) {
        self.dependencies = dependencies
        origin = dependencies.policy.vendors.googleDecodeURL?.origin ?? "https://playintegrity.googleapis.com"
        vendor = VendorGuard(label: "google", name: "Google", state: dependencies.state.android.decodes, dependencies)
    }

    /// `charge` takes the call from the budget, and is asked only when the call will really be made.
    func decode(
        _ token: String, package: String, _ source: GoogleCredentials.Source,
        charge: () async throws(Failure) -> Void
    ) async throws(Failure) -> Verdict {
        let url = origin + "/v1/\(package):decodeIntegrityToken"
        return try await vendor.call(
            for: package, prepare: { () async throws(Failure) in _ = try await accessToken(from: source) },
            charge: charge,
            ask: { () async throws(Failure) -> Verdict in
                try await Self.verdict(in: post(.of(["integrityToken": token]), to: url, source))
            })
    }

    func writeDeviceRecall(_ body: JSON, package: String, _ source: GoogleCredentials.Source) async throws(Failure) {
        let reply = try await post(body, to: origin + "/v1/\(package)/deviceRecall:write", source)
        if reply.status != 200 { _ = try Self.verdict(in: reply) }
    }

    /// Google checks the account, its scope and its right to the package before it finds that a token is made up.
    func probe(package: String, _ source: GoogleCredentials.Source) async throws(Failure) -> Probe.Finding {
        let reply = try await post(
            .of(["integrityToken": "probe"]), to: origin + "/v1/\(package):decodeIntegrityToken", source)
        if reply.status != 400 { _ = try Self.verdict(in: reply) }
        if reply.body.text.lowercased().contains("not found") {
            return .unproved(
                "Google takes the account, but Play does not know \(package); check the name, and that the project is linked to the app"
            )
        }
        guard reply.json.members != nil else { return .unproved("a 400 that is not Google's says nothing about them") }
        return .proved("Play lets them decode tokens of \(package)")
    }

    /// An access token that Google refuses is replaced once.
    private func post(_ body: JSON, to url: String, _ source: GoogleCredentials.Source) async throws(Failure)
        -> VendorReply
    {
        let reply = try await call(url, body: body, source)
        return reply.status == 401 ? try await call(url, body: body, source) : reply
    }

    func accessToken(from source: GoogleCredentials.Source) async throws(Failure) -> String {
        try await credentials(source).accessToken(using: vendor.client(), at: dependencies.clock())
    }

    private func credentials(_ source: GoogleCredentials.Source) -> GoogleCredentials {
        dependencies.state.android.credentials.object(named: source.identity) { GoogleCredentials(source) }
    }

    private func call(_ url: String, body: JSON, _ source: GoogleCredentials.Source) async throws(Failure)
        -> VendorReply
    {
        let access = try await accessToken(from: source)
        let request = VendorRequest(
            url: url, headers: [("Authorization", "Bearer " + access), ("Content-Type", "application/json")],
            body: body.encoded)
        let reply = try await vendor.send(request)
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
        let reasons = (error["details"].array ?? []).map { $0["reason"] }.filter { $0 != .null }.prefix(3)
        let words = [error["status"]] + reasons + [error["message"]]
        let said =
            "Google answered \(reply.status) " + words.compactMap(\.string).joined(separator: " ").clipped(to: 500)
        switch reply.status {
        case 400: throw Failure(.evidenceInvalid, "google_400", "\(said): it cannot decode the token")
        case 403 where said.lowercased().contains("scope"):
            throw Failure(
                .vendorUnavailable, "google_403",
                "\(said): give the VM or node pool the scope https://www.googleapis.com/auth/playintegrity")
        case 403 where reasons.contains(.string("SERVICE_DISABLED")):
            throw Failure(.vendorUnavailable, "google_403", "\(said): turn on the Play Integrity API in the project")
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
