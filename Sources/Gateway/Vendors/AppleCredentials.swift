import Policy
import Primitives
import Synchronization

/// Makes the token that Apple's fraud service takes, and uses each for half an hour.
final class AppleCredentials: Sendable {
    private let teamID: String
    private let keyID: String
    private let key: PrivateKey
    private let kept: Mutex<(token: String, made: Timestamp)?> = Mutex(nil)

    init(_ settings: App.Apple.FraudMetric, key: PrivateKey) {
        teamID = settings.teamID
        keyID = settings.keyID
        self.key = key
    }

    private func token(at now: Timestamp) throws -> String {
        try kept.withLock { kept in
            if let kept, now - kept.made < .minutes(30) { return kept.token }
            let token = try JWS.sign(
                header: .of(["alg": "ES256", "kid": keyID]), payload: .of(["iss": teamID, "iat": now.seconds]),
                with: key)
            kept = (token, now)
            return token
        }
    }

    func send(_ receipt: Bytes, isProduction: Bool, _ vendors: Policy.Vendors, at now: Timestamp) async throws
        -> WebClient.Reply
    {
        let origin =
            vendors.appleFraudURL?.origin ?? "https://\(isProduction ? "data" : "data-development").appattest.apple.com"
        let headers = ["Authorization: " + (try token(at: now)), "Content-Type: application/octet-stream"]
        let reply = try await WebClient.send(
            WebClient.Request(
                url: origin + "/v1/attestationData", headers: headers, body: receipt.base64.bytes, timeout: .seconds(10)
            ))
        if reply.status == 401 { kept.withLock { $0 = nil } }
        return reply
    }
}
