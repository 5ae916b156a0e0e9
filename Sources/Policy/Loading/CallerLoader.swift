import Primitives

extension Caller {
    private static let appCheckKeys: HTTPURL? = HTTPURL("https://firebaseappcheck.googleapis.com/v1/jwks")

    /// `policy` has its listeners and vendors already.
    static func all(_ value: Value, in policy: Policy) -> [Caller] {
        value.named.compactMap { name, value in
            value.section { section in
                let keys = ["addresses", "api_key", "client_certificate", "jwt", "firebase"]
                if keys.allSatisfy({ section[$0] == nil }) {
                    value.report(
                        "the caller `\(name)` has no condition", fix: "add one of \(keys.joined(separator: ", "))")
                }
                let ranges = value.context.readingRules { section["addresses"]?.items().compactMap(\.addressRange) }
                let rateLimit = value.context.readingRules { section["rate_limit"]?.rate }
                let conditions: [Condition?] = [
                    ranges.map(Condition.addresses),
                    section["api_key"]?.section(apiKey),
                    section["client_certificate"]?.section { clientCertificate($0, in: policy) },
                    section["jwt"]?.section(jwt).map(Condition.jwt),
                    section["firebase"]?.section { appCheck($0, in: policy) }.map(Condition.jwt),
                ]
                return Caller(
                    name: name, conditions: conditions.compactMap { $0 }, rateLimit: rateLimit)
            }
        }
    }

    private static func apiKey(_ section: Section) -> Condition? {
        let header = section["header"]?.headerName ?? "X-Api-Key"
        let digests = section.require("sha256", example: "[DIGEST], from `attestgate api-key`")?.items() ?? []
        return .apiKey(header: header, digests: digests.compactMap(\.secretDigest))
    }

    private static func clientCertificate(_ section: Section, in policy: Policy) -> Condition? {
        if policy.certificates.isEmpty {
            section.whole.report("only the gateway's own TLS listener sees a client's certificate", fix: "set `tls`")
        }
        let names = section["names"]?.items().compactMap(\.text)
        return section.require("ca", example: "partners.pem")?.file.map {
            .clientCertificate(authority: $0, names: names)
        }
    }

    private static func jwt(_ section: Section) -> JWTRule? {
        for (first, second) in [("jwks_url", "keys"), ("header", "cookie")] where section[second] != nil {
            section[first]?.report("`\(first)` and `\(second)` exclude each other", fix: "take one out")
        }
        let keys: JWTRule.Keys? =
            section["keys"].map { .files($0.files) }
            ?? section.require("jwks_url", example: "https://login.example.com/jwks.json")?.url.map(JWTRule.Keys.url)
        let location: JWTRule.Location =
            section["cookie"]?.token.map(JWTRule.Location.cookie)
            ?? .header(section["header"]?.headerName ?? "Authorization")
        let issuer = section.require("issuer", example: "https://login.example.com")?.nonEmptyText
        let audiences = section.require("audience", example: "web")?.items().compactMap(\.nonEmptyText)
        let claims = (section["claims"]?.entries ?? []).compactMap { key, values in
            key.text.map { (name: $0, values: values.items().compactMap(\.nonEmptyText)) }
        }
        guard let keys, let issuer, let audiences else { return nil }
        return JWTRule(keys: keys, location: location, issuer: issuer, audiences: audiences, claims: claims)
    }

    /// One key set serves every Firebase project, so only the issuer and the audience keep strangers out.
    private static func appCheck(_ section: Section, in policy: Policy) -> JWTRule? {
        let project = section.require("project_number", example: "123456789012")?
            .parse("the project's number, not its ID") { $0.slice.decimal }
        let apps = section["app_ids"]?.items().compactMap(\.nonEmptyText)
        guard let project, let url = policy.vendors.firebaseKeysURL ?? appCheckKeys else { return nil }
        return JWTRule(
            keys: .url(url), location: .header("X-Firebase-AppCheck"),
            issuer: "https://firebaseappcheck.googleapis.com/\(project)", audiences: ["projects/\(project)"],
            claims: apps.map { [("sub", $0)] } ?? [], isAppCheck: true)
    }
}
