import HTTP
import Net
import Primitives
import Synchronization

/// A source of Google access tokens. A token is kept, renewed early, and renewed by one caller at a time.
final class GoogleCredentials: Sendable {
    private enum Source {
        case serviceAccount(email: String, keyID: String, key: PrivateKey, tokenURL: String)
        case metadataService(origin: String)
    }

    private static let scope: String = "https://www.googleapis.com/auth/playintegrity"
    private static let audience: String = "https://oauth2.googleapis.com/token"

    private let source: Source
    private let kept: Mutex<(token: String, renewAt: Timestamp, expires: Timestamp)?> = Mutex(nil)
    private let renewal: SingleFlight<String> = SingleFlight()

    init(keyFile: Bytes) throws {
        guard let json = try? JSON(parsing: keyFile), json["type"].string == "service_account",
            let email = json["client_email"].string,
            let pem = json["private_key"].string, let key = try? PrivateKey(pem: pem.bytes), key.isRSA,
            let url = HTTPURL(json["token_uri"].string ?? Self.audience)
        else {
            throw OperatorError("this is not a service account key; download a JSON key from the Google Cloud console")
        }
        source = .serviceAccount(
            email: email, keyID: json["private_key_id"].string ?? "", key: key, tokenURL: url.description)
    }

    init(metadataOrigin: String) { source = .metadataService(origin: metadataOrigin) }

    func accessToken(at now: Timestamp) async throws -> String {
        let usable = kept.withLock { kept -> (token: String, isDue: Bool)? in
            guard let (token, renewAt, expires) = kept, now < expires else { return nil }
            // One caller renews; the others go on with the token that still works.
            if now >= renewAt { kept?.renewAt = now + .seconds(10) }
            return (token, now >= renewAt)
        }
        if let usable, !usable.isDue { return usable.token }
        do { return try await renewal.run { try await renew(at: now) } } catch {
            guard let usable else { throw error }
            return usable.token
        }
    }

    /// Drops a token that Google has refused, unless it was replaced meanwhile.
    func forget(_ token: String) { kept.withLock { if $0?.token == token { $0 = nil } } }

    private func renew(at now: Timestamp) async throws -> String {
        let reply: WebClient.Reply
        do { reply = try await WebClient.send(request(at: now)) } catch {
            throw Refusal.vendorDown("oauth", "Google's token service did not answer: \(error)")
        }
        guard reply.status == 200, let token = reply.json["access_token"].string, !token.isEmpty,
            token.utf8.allSatisfy({ $0 > 0x20 && $0 < 0x7f })
        else {
            let said = [reply.json["error"].string, reply.json["error_description"].string].compactMap { $0 }.joined(
                separator: ": ")
            throw Refusal.vendorDown(
                "oauth",
                "Google's token service answered \(reply.status) \(said.clipped()); check the service account and this host's clock"
            )
        }
        let life = min(max(reply.json["expires_in"].looseInt ?? 3600, 1), 86400)
        kept.withLock { $0 = (token, now + .seconds(max(life - 225, life / 2)), now + .seconds(life)) }
        return token
    }

    private func request(at now: Timestamp) throws -> WebClient.Request {
        switch source {
        case .metadataService(let origin):
            let url = origin + "/computeMetadata/v1/instance/service-accounts/default/token?scopes=" + Self.scope
            return WebClient.Request(url: url, headers: ["Metadata-Flavor: Google"], isDirect: true)
        case .serviceAccount(let email, let keyID, let key, let tokenURL):
            let assertion = try JWS.sign(
                header: .of(["alg": "RS256", "typ": "JWT", "kid": keyID]),
                payload: .of([
                    "iss": email, "scope": Self.scope, "aud": Self.audience, "iat": now.seconds,
                    "exp": now.seconds + 3600,
                ]),
                with: key)
            let form = "grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Ajwt-bearer&assertion=" + assertion
            return WebClient.Request(
                url: tokenURL, headers: ["Content-Type: application/x-www-form-urlencoded"], body: form.bytes)
        }
    }
}
