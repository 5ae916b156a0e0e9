import Gateway
import HTTP
import Net
import Policy
import Primitives

/// Google's workload identity federation: a token that the platform gives this workload, the *subject token*, is
/// exchanged for one of Google's, so that no key of a service account exists.
package struct ExternalAccount: Sendable {
    private enum SubjectSource {
        case file(path: String)
        case url(HTTPURL, headers: [(name: String, value: String)])
    }

    private static let impersonationScope: String = "https://www.googleapis.com/auth/cloud-platform"
    private static let maximumSubjectSize: Int = 256 << 10

    /// The same for the same file.
    let identity: String
    private let audience: String
    private let subjectType: String
    private let tokenURL: HTTPURL
    private let source: SubjectSource
    /// Where the subject token stands in JSON; nil when it is plain text.
    private let subjectMember: String?
    private let impersonationURL: HTTPURL?
    private let lifetimeSeconds: Int

    /// Reads the file that `gcloud iam workload-identity-pools create-cred-config` writes.
    package init(_ file: JSON) throws {
        func required<Value>(_ name: String, _ value: Value?) throws -> Value {
            guard let value else {
                throw OperatorError(
                    "this external_account file has no usable `\(name)`; make it with gcloud's create-cred-config")
            }
            return value
        }
        identity = file.encoded.sha256.hex
        audience = try required("audience", file["audience"].string)
        subjectType = try required("subject_token_type", file["subject_token_type"].string)
        tokenURL = try required("token_url", HTTPURL(file["token_url"].string ?? "https://sts.googleapis.com/v1/token"))
        impersonationURL = try file["service_account_impersonation_url"].string.map {
            try required("service_account_impersonation_url", HTTPURL($0))
        }
        lifetimeSeconds = file["service_account_impersonation"]["token_lifetime_seconds"].looseInt ?? 3600

        let given = file["credential_source"]
        if let kind = ["environment_id", "executable", "certificate"].first(where: { given[$0] != .null }) {
            throw OperatorError(
                "a credential_source with `\(kind)` is not supported; use an OIDC token from a `file` or a `url`")
        }
        if let path = given["file"].string {
            source = .file(path: path)
        } else {
            let headers = try (given["headers"].members ?? []).map { member in
                let value = member.value.string.flatMap { member.name.slice.isToken && $0.isHeaderValue ? $0 : nil }
                return (name: member.name, value: try required("credential_source.headers", value))
            }
            source = .url(
                try required("credential_source", given["url"].string.flatMap(HTTPURL.init)), headers: headers)
        }
        subjectMember =
            given["format"]["type"].string == "json"
            ? try required("subject_token_field_name", given["format"]["subject_token_field_name"].string) : nil
    }

    func accessToken(scope: String, using vendors: any VendorClient, at now: Timestamp) async throws(Failure)
        -> GoogleAccessToken
    {
        let subject = try await subjectToken(using: vendors)
        let form = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"), ("audience", audience),
            ("scope", impersonationURL == nil ? scope : Self.impersonationScope), ("subject_token", subject),
            ("subject_token_type", subjectType),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ]
        let exchange = VendorRequest(
            url: tokenURL.description, headers: [("Content-Type", "application/x-www-form-urlencoded")],
            body: form.map { "\($0)=\($1.percentEncoded)" }.joined(separator: "&").bytes)
        let federated = try await GoogleAccessToken(
            asking: exchange, using: vendors, at: now, hiding: subject, fix: "check the pool's provider and audience")
        guard let impersonationURL else { return federated }
        let impersonation = VendorRequest(
            url: impersonationURL.description,
            headers: [("Authorization", "Bearer " + federated.text), ("Content-Type", "application/json")],
            body: JSON.of(["scope": [scope], "lifetime": "\(lifetimeSeconds)s"]).encoded)
        return try await GoogleAccessToken(
            asking: impersonation, using: vendors, at: now, hiding: federated.text,
            fix: "give the workload roles/iam.workloadIdentityUser on the service account")
    }

    /// The platform replaces it every so often, so it is fetched anew for each exchange.
    private func subjectToken(using vendors: any VendorClient) async throws(Failure) -> String {
        let content: Bytes
        switch source {
        case .file(let path):
            do { content = try await offLoop { try File.readDecoded(path, limit: Self.maximumSubjectSize) } } catch {
                throw .vendorOutage("oauth", "the subject token: \(error)")
            }
        case .url(let url, let headers):
            let reply: VendorReply
            // One that speaks plain HTTP is a metadata service, which no proxy can reach.
            let request = VendorRequest(url: url.description, headers: headers, isDirect: !url.isSecure)
            do { reply = try await vendors.send(request) } catch {
                throw .unanswered(error, "oauth", by: "the subject token's service")
            }
            guard reply.status == 200 else {
                throw .vendorOutage("oauth", "the subject token's service answered \(reply.status)")
            }
            content = reply.body
        }
        let token = subjectMember.map { (try? JSON(parsing: content))?[$0].string ?? "" } ?? content.text.trimmed
        guard !token.isEmpty else {
            throw .vendorOutage("oauth", "the subject token is empty, or not in the credential_source's format")
        }
        return token
    }
}
