import Primitives

extension JWTRule {
    private static let appCheckKeys: HTTPURL? = HTTPURL("https://firebaseappcheck.googleapis.com/v1/jwks")

    static func login(_ section: Section) -> JWTRule? {
        for (first, second) in [("jwks_url", "keys"), ("header", "cookie")] where section[second] != nil {
            section[first]?.report("`\(first)` and `\(second)` exclude each other", fix: "take one out")
        }
        let keys: Keys? =
            section["keys"].map { .files($0.files) }
            ?? section.require("jwks_url", example: "https://login.example.com/jwks.json")?.url.map(Keys.url)
        let header = section["header"]?.headerName ?? "Authorization"
        if header.lowercased() == "cookie" {
            section["header"]?.report("a `Cookie` header is never a JWT alone", fix: "write `cookie: NAME`")
        }
        let location: Location = section["cookie"]?.token.map(Location.cookie) ?? .header(header)
        let issuers = issuers(in: section)
        let claims = claims(in: section)
        // Without either, a token that the issuer made for anyone else would pass.
        let namesClient = claims.contains { clientClaims.contains($0.name) }
        let example = "web`, or for tokens with no aud `claims: {client_id: [web]}"
        let audience = namesClient ? section["audience"] : section.require("audience", example: example)
        let audiences = audience?.items().compactMap(\.nonEmptyText)
        guard let keys, let issuers, audiences != nil || namesClient else { return nil }
        return JWTRule(keys: keys, location: location, issuers: issuers, audiences: audiences, claims: claims)
    }

    /// One key set serves every Firebase project, so only the issuer and the audience keep strangers out.
    static func appCheck(_ section: Section, in policy: Policy) -> JWTRule? {
        let project = section.require("project_number", example: "123456789012")?
            .parse("the project's number, not its ID") { $0.slice.decimal }
        let apps = section["app_ids"]?.items().compactMap(\.nonEmptyText)
        guard let project, let url = policy.vendors.firebaseKeysURL ?? appCheckKeys else { return nil }
        return JWTRule(
            keys: .url(url), location: .header("X-Firebase-AppCheck"),
            issuers: ["https://firebaseappcheck.googleapis.com/\(project)"], audiences: ["projects/\(project)"],
            claims: apps.map { [("sub", $0)] } ?? [], isAppCheck: true)
    }

    /// A region's keys sign for everyone's load balancers, so only the ARN keeps strangers out.
    static func loadBalancer(_ section: Section) -> JWTRule? {
        let example = "arn:aws:elasticloadbalancing:REGION:ACCOUNT:loadbalancer/app/NAME/ID"
        let arn = section.require("arn", example: example)
        let arns = (arn?.items() ?? []).compactMap { item in
            item.parse("the load balancer's own ARN, \(example)") { text -> String? in
                let parts = text.pieces(":")
                let isSound = parts.count == 6 && parts[0] == "arn" && parts[2] == "elasticloadbalancing"
                return isSound && parts[5].hasPrefix("loadbalancer/app/") ? text : nil
            }
        }
        let places = Set(arns.map { Array($0.pieces(":")[1...3]) })
        var url = section["keys_url"]?.url
        if section["keys_url"] == nil, let place = places.first {
            if places.count > 1 { arn?.report("each region has its own keys", fix: "give each region a caller") }
            if place[0] == "aws" { url = HTTPURL("https://public-keys.auth.elb.\(place[2]).amazonaws.com") }
            if url == nil { arn?.report("the address of this region's keys is not known", fix: "set `keys_url`") }
        }
        let issuers = issuers(in: section)
        let clients = section.require("client_id", example: "console")?.items().compactMap(\.nonEmptyText)
        let claims = claims(in: section)
        guard let url, let issuers, let clients else { return nil }
        return JWTRule(
            keys: .byID(url), location: .header("X-Amzn-Oidc-Data"), issuers: issuers, audiences: clients,
            claims: claims, loadBalancers: arns)
    }

    private static func issuers(in section: Section) -> [String]? {
        section.require("issuer", example: "https://login.example.com")?.items().compactMap { item in
            item.parse("the token's iss exactly, with no placeholder and no /.well-known/") { text in
                text.isEmpty || text.contains("{") || text.contains("/.well-known/") ? nil : text
            }
        }
    }

    private static func claims(in section: Section) -> [(name: String, values: [String])] {
        (section["claims"]?.entries ?? []).compactMap { key, values in
            guard let name = key.claimName else { return nil }
            if let inner = values.isMap ? values.entries.first?.value.name : nil {
                values.report(
                    "`\(values.name)` takes values, not keys", fix: "write `\(values.name).\(inner): [VALUE]`")
                return nil
            }
            return (name, values.items().compactMap(\.nonEmptyText))
        }
    }
}

extension Value {
    /// Not in JSONPath or jq, which would match nothing.
    var claimName: String? {
        parse("a claim's name, or a path such as realm_access.roles") { text in
            text.isEmpty || text.hasPrefix("$.") || text.hasPrefix(".") || text.hasSuffix("]") ? nil : text
        }
    }
}
