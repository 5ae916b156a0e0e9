import Primitives

extension Caller {

    /// `policy` has its listeners and vendors already.
    static func all(_ value: Value, in policy: Policy) -> [Caller] {
        value.named.compactMap { name, value in
            value.section { section in
                let keys = ["addresses", "api_key", "client_certificate", "jwt", "firebase", "aws_alb"]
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
                    section["jwt"]?.section(JWTRule.login).map(Condition.jwt),
                    section["firebase"]?.section { JWTRule.appCheck($0, in: policy) }.map(Condition.jwt),
                    section["aws_alb"]?.section(JWTRule.loadBalancer).map(Condition.jwt),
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
        let names = section["names"]?.items().compactMap {
            $0.parse("the name alone, such as partner.example.com") { text in
                ["CN=", "CN =", "/CN=", "DNS:", "URI:", "email:"].contains(where: text.hasPrefix) ? nil : text
            }
        }
        return section.require("ca", example: "partners.pem")?.file.map {
            .clientCertificate(authority: $0, names: names)
        }
    }
}
