import Gateway
import Net
import Policy
import Primitives
import Synchronization

/// A source of Google access tokens. A token is kept, renewed early, and renewed by one caller at a time.
final class GoogleCredentials: Sendable {
    enum Source: Sendable {
        case serviceAccount(email: String, keyID: String, key: PrivateKey, tokenURL: String)
        case metadataService(origin: String)
        case externalAccount(ExternalAccount)

        init(keyFile: Bytes) throws {
            // A file that does not even begin as JSON is some other file.
            let json = keyFile.first { $0 > 0x20 }?.is("{") == true ? try JSONFile(keyFile).json : .null
            if json["type"].string == "external_account" {
                self = .externalAccount(try ExternalAccount(json))
                return
            }
            guard json["type"].string == "service_account",
                let email = json["client_email"].string, let pem = json["private_key"].string,
                let key = try? PrivateKey(pem: pem.bytes), key.isRSA,
                let url = HTTPURL(json["token_uri"].string ?? GoogleCredentials.audience)
            else {
                throw OperatorError(
                    "this is not a service account key or an external_account file; download one from the Google Cloud console"
                )
            }
            self = .serviceAccount(
                email: email, keyID: json["private_key_id"].string ?? "", key: key, tokenURL: url.description)
        }

        /// The same for the same credentials, so that their token outlasts a reload.
        var identity: String {
            switch self {
            case .serviceAccount(let email, let keyID, _, let tokenURL): "\(email) \(keyID) \(tokenURL)"
            case .metadataService(let origin): origin
            case .externalAccount(let account): account.identity
            }
        }
    }

    private static let scope: String = "https://www.googleapis.com/auth/playintegrity"
    private static let audience: String = "https://oauth2.googleapis.com/token"

    private let source: Source
    private let kept: Mutex<(token: String, renewAt: Timestamp, expires: Timestamp)?> = Mutex(nil)
    private let renewal: SingleFlight<Result<String, Failure>> = SingleFlight()

    init(_ source: Source) { self.source = source }

    func accessToken(using vendors: any VendorClient, at now: Timestamp) async throws(Failure) -> String {
        let usable = kept.withLock { kept -> (token: String, isDue: Bool)? in
            guard let (token, renewAt, expires) = kept, now < expires else { return nil }
            // One caller renews; the others go on with the token that still works.
            if now >= renewAt { kept?.renewAt = now + .seconds(10) }
            return (token, now >= renewAt)
        }
        if let usable, !usable.isDue { return usable.token }
        let renewed = try? await renewal.run {
            do throws(Failure) { return .success(try await renew(using: vendors, at: now)) } catch {
                return .failure(error)
            }
        }
        switch (renewed, usable) {
        case (.success(let token), _), (_, (let token, _)?): return token
        case (.failure(let failure), nil): throw failure
        case (nil, nil): throw .vendorOutage("oauth", "no access token could be had")
        }
    }

    /// Drops a token that Google has refused, unless it was replaced meanwhile.
    func forget(_ token: String) { kept.withLock { if $0?.token == token { $0 = nil } } }

    private func renew(using vendors: any VendorClient, at now: Timestamp) async throws(Failure) -> String {
        let token = try await fetch(using: vendors, at: now)
        let life = token.life
        kept.withLock { $0 = (token.text, now + .seconds(max(life - 225, life / 2)), now + .seconds(life)) }
        return token.text
    }

    private func fetch(using vendors: any VendorClient, at now: Timestamp) async throws(Failure) -> GoogleAccessToken {
        let request: VendorRequest
        switch source {
        case .externalAccount(let account):
            return try await account.accessToken(scope: Self.scope, using: vendors, at: now)
        case .metadataService(let origin):
            let url = origin + "/computeMetadata/v1/instance/service-accounts/default/token?scopes=" + Self.scope
            request = VendorRequest(url: url, headers: [("Metadata-Flavor", "Google")], isDirect: true)
        case .serviceAccount(let email, let keyID, let key, let tokenURL):
            // Google refuses an assertion from its future, and its clock may be behind ours.
            let issued = now.seconds - 60
            let claims = JSON.of([
                "iss": email, "scope": Self.scope, "aud": Self.audience, "iat": issued, "exp": issued + 3600,
            ])
            let assertion: String
            do {
                assertion = try JWS.sign(
                    header: .of(["alg": "RS256", "typ": "JWT", "kid": keyID]), payload: claims, with: key)
            } catch { throw .unexpected(error) }
            let form = "grant_type=urn%3Aietf%3Aparams%3Aoauth%3Agrant-type%3Ajwt-bearer&assertion=" + assertion
            request = VendorRequest(
                url: tokenURL, headers: [("Content-Type", "application/x-www-form-urlencoded")], body: form.bytes)
        }
        return try await GoogleAccessToken(
            asking: request, using: vendors, at: now, fix: "check the service account and this host's clock")
    }
}
