import Gateway
import Net
import Policy
import Primitives

/// Asks Cloudflare about Turnstile tokens.
package struct TurnstileService {
    /// What Cloudflare says of a token that it accepts.
    package struct Verdict {
        let hostname: String
        let customData: String
    }

    static let maximumTokenSize: Int = 2048
    /// Cloudflare's secrets for tests. Their answers never hold the `cData` that ties a token to a key.
    static let testSecrets: [String] = ["1", "2", "3"].map { $0 + "x0000000000000000000000000000000AA" }
    static let testSecretFault: String =
        "one of Turnstile's test secrets, with which no browser can enrol; use a real widget, or the mock of `attestgate simulate`"
    private static let usualURL: String = "https://challenges.cloudflare.com/turnstile/v0/siteverify"
    private static let tokenFaults: [String] = [
        "missing-input-response", "invalid-input-response", "timeout-or-duplicate",
    ]

    let vendor: VendorGuard
    private let url: String

    init(_ dependencies: PlatformDependencies) {
        vendor = VendorGuard(
            label: "turnstile", name: "Turnstile", state: dependencies.state.web.turnstile, dependencies)
        url = dependencies.policy.vendors.turnstileURL?.description ?? Self.usualURL
    }

    /// `charge` takes the call from the budget.
    func verify(_ token: String, app: String, secret: String, charge: () async throws(Failure) -> Void)
        async throws(Failure) -> Verdict
    {
        try await vendor.call(
            for: app, prepare: { () async throws(Failure) in }, charge: charge,
            ask: { () async throws(Failure) -> Verdict in try await ask(about: token, secret: secret) })
    }

    /// A made-up token is refused for its own sake only if the secret is right.
    func checkSecret(_ secret: String) async throws(Failure) {
        guard !Self.testSecrets.contains(secret) else {
            throw Failure(.vendorUnavailable, "turnstile_secret", "it is " + Self.testSecretFault)
        }
        do { _ = try await ask(about: "probe", secret: secret) } catch {
            guard error.code == .evidenceInvalid else { throw error }
            return
        }
        throw Failure(.vendorUnavailable, "turnstile_secret", "a made-up token passes, so it checks no visitor")
    }

    private func ask(about token: String, secret: String) async throws(Failure) -> Verdict {
        let body = JSON.of(["secret": secret, "response": token])
        let request = VendorRequest(url: url, headers: [("Content-Type", "application/json")], body: body.encoded)
        return try Self.verdict(in: await vendor.send(request))
    }

    /// Only what no client can bring about is an outage, since an outage starts the grace and may open a route.
    package static func verdict(in reply: VendorReply) throws(Failure) -> Verdict {
        let json = reply.json
        if reply.status == 200, json["success"] == .bool(true) {
            return Verdict(hostname: json["hostname"].string ?? "", customData: json["cdata"].string ?? "")
        }
        let codes = json["error-codes"].strings
        let said = "Turnstile answered \(reply.status) " + codes.joined(separator: " ").clipped()
        if reply.status >= 500 || codes.contains("internal-error") { throw .vendorOutage("turnstile_5xx", said) }
        if codes.contains(where: { $0.hasSuffix("-input-secret") }) {
            throw Failure(.vendorUnavailable, "turnstile_secret", "\(said): it does not know `turnstile.secret`")
        }
        if codes.contains(where: tokenFaults.contains) {
            throw Failure(.evidenceInvalid, "turnstile_refused", "\(said): the token is forged, spent or expired")
        }
        if reply.status == 200, json["success"] != .bool(false) {
            throw .vendorOutage("bad_reply", "Turnstile's reply is no verdict")
        }
        throw Failure(.vendorUnavailable, "turnstile_other", said)
    }
}
