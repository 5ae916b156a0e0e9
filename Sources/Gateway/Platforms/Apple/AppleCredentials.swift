import Policy
import Primitives
import Synchronization

/// Makes the token that Apple's fraud service takes, and uses each for half an hour.
final class AppleCredentials: Sendable {
    private let teamID: String
    private let keyID: String
    private let key: PrivateKey
    /// Replaces Apple's own.
    private let origin: String?
    private let kept: Mutex<(token: String, made: Timestamp)?> = Mutex(nil)

    init(_ settings: App.Apple.FraudMetric, key: PrivateKey, origin: String?) {
        teamID = settings.teamID
        keyID = settings.keyID
        self.key = key
        self.origin = origin
    }

    private func token(at now: Timestamp) throws -> String {
        try kept.withLock { kept in
            if let kept, now - kept.made < .minutes(30) { return kept.token }
            // Dated a little back, for a clock at Apple that is behind ours.
            let token = try JWS.sign(
                header: .of(["alg": "ES256", "kid": keyID]), payload: .of(["iss": teamID, "iat": now.seconds - 60]),
                with: key)
            kept = (token, now)
            return token
        }
    }

    func send(_ receipt: Bytes, isProduction: Bool, using vendors: any VendorClient, at now: Timestamp) async throws
        -> VendorReply
    {
        let origin = origin ?? "https://\(isProduction ? "data" : "data-development").appattest.apple.com"
        let headers = [("Authorization", try token(at: now)), ("Content-Type", "application/octet-stream")]
        let reply = try await vendors.send(
            VendorRequest(
                url: origin + "/v1/attestationData", headers: headers, body: receipt.base64.bytes, timeout: .seconds(10)
            ))
        if reply.status == 401 { kept.withLock { $0 = nil } }
        return reply
    }
}
