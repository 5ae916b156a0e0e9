import Gateway
import Policy
import Primitives
import Synchronization

/// Makes the token that Apple's services take, and uses each for half an hour.
final class AppleCredentials: Sendable {
    private let teamID: String
    private let keyID: String
    private let key: PrivateKey
    private let kept: Mutex<(token: String, made: Timestamp)?> = Mutex(nil)

    init?(_ settings: App.Apple.DeveloperKey, files: inout FileLoader) {
        guard let key = files.p256Key(settings.file) else { return nil }
        teamID = settings.teamID
        keyID = settings.keyID
        self.key = key
    }

    func token(at now: Timestamp) throws -> String {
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

    func forgetToken(ifRefusedIn reply: VendorReply) {
        if reply.status == 401 || reply.isBadRequest(about: "authorization") { kept.withLock { $0 = nil } }
    }
}

extension VendorReply {
    /// Apple answers 400 to much, and tells the causes apart only in words.
    func isBadRequest(about words: String...) -> Bool {
        status == 400 && words.contains(where: body.text.lowercased().contains)
    }
}
