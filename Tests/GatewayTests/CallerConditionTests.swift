import TestSupport
import Testing

private let provider = try! MockIdentityProvider()

struct CallerConditionTests {
    private func withProvider(_ caller: String, test: (GatewayFixture) async throws -> Void) async throws {
        try await withPipeline {
            $0.top = "callers: {partner: \(caller)}"
            $0.routes = "- {path: /**, callers: [partner]}"
            $0.edit = {
                $0.replacing("vendors:\n", with: "vendors:\n  firebase: {jwks_url: 'http://127.0.0.1:9100/jwks'}\n")
            }
        } test: { fixture in
            fixture.mock.with { $0.keySet = provider.jwks }
            try await test(fixture)
        }
    }

    private func identity(named name: String, under root: Issuer, in scratch: Scratch) throws -> TLSIdentity {
        let kind: UInt8 = name.contains(":") ? 0x86 : 0x82
        var template = Issuer.Template(name: "client")
        template.extensions = [("2.5.29.17", DER.sequence(DER.element([kind], name.bytes)))]
        let leaf = try root.issue(template)
        let file = Bytes.random(4).hex
        return TLSIdentity(
            certificatePath: try scratch.write(file + ".pem", leaf.certificate.pem),
            keyPath: try scratch.write(file + ".key", leaf.key.pem))
    }

    @Test func aCertificateNeedsItsAuthorityAndAListedName() async throws {
        let scratch = try Scratch()
        let front = try TestCertificates(in: scratch)
        let server = try front.identity(for: "127.0.0.1")
        let partners = try Issuer(root: "Partners", kind: .p256)
        let strangers = try Issuer(root: "Strangers", kind: .p256)
        let authority = try scratch.write("partners.pem", partners.certificate.pem)
        let cases: [(TLSIdentity?, String)] = [
            (try identity(named: "Billing.test", under: partners, in: scratch), "200"),
            (try identity(named: "spiffe://shop/job", under: partners, in: scratch), "200"),
            (try identity(named: "spiffe://shop/JOB", under: partners, in: scratch), "caller_invalid certificate_name"),
            (try identity(named: "other.test", under: partners, in: scratch), "caller_invalid certificate_name"),
            (try identity(named: "billing.test", under: strangers, in: scratch), "caller_invalid certificate"),
            (nil, "credentials_missing"),
        ]
        try await withGateway {
            $0.top = """
                tls: {certificate: \(server.certificatePath), key: \(server.keyPath)}
                callers: {partner: {client_certificate: {ca: \(authority), names: [billing.test, "spiffe://shop/job"]}}}
                """
            $0.routes = "- {path: /**, callers: [partner]}"
        } test: { fixture in
            for (identity, expected) in cases {
                let tls = try TLSClient(authorityPath: front.authorityPath, identity: identity)
                let response = try await fixture.connect(to: fixture.gateway.endpoint, tls: tls).send(get("/a"))
                var outcome = response.outcome
                if outcome == "caller_invalid" {
                    let line = try await fixture.logLine(of: response)
                    outcome += " " + (line["reason"].string ?? "")
                }
                #expect(outcome == expected)
            }
        }
    }

    @Test func anAppCheckTokenMustHaveItsForm() async throws {
        try await withProvider("{firebase: {project_number: 42}}") { fixture async throws in
            func why(header: JSON = .object([]), claims changes: JSON = .object([])) async throws -> String {
                var claims = try JWS(provider.appCheckToken(project: 42, app: "app", at: fixture.clock.now)).payload()
                for change in changes.members ?? [] { claims[change.name] = change.value }
                let token = try provider.token(claims: claims, header: header)
                return try await fixture.why(get("/a", ("X-Firebase-AppCheck", token)))
            }
            #expect(try await why() == "200")
            let headers: [JSON] = [.of(["alg": "PS256"]), .of(["typ": "at+jwt"]), .of(["kid": JSON.null])]
            for header in headers {
                #expect(try await why(header: header) == "caller_invalid malformed", "\(header.serialized)")
            }
            let changes: [JSON] = [.of(["aud": "projects/42"]), .of(["sub": ""]), .of(["sub": JSON.null])]
            for claims in changes {
                #expect(try await why(claims: claims) == "caller_invalid malformed", "\(claims.serialized)")
            }
        }
    }

    @Test func aSubjectIsOneName() async throws {
        let rule = "jwks_url: 'http://127.0.0.1:9100/jwks', issuer: login, audience: web, claims: {sub: [ann]}"
        try await withProvider("{jwt: {\(rule)}}") { fixture in
            let expires = fixture.clock.now.seconds + 60
            for (subject, expected) in [("ann", "200"), ("not ann", "caller_invalid claim")] {
                let claims = JSON.of(["iss": "login", "aud": "web", "sub": subject, "exp": expires])
                let token = try provider.token(claims: claims)
                #expect(try await fixture.why(get("/a", ("Authorization", "Bearer " + token))) == expected)
            }
        }
    }
}
