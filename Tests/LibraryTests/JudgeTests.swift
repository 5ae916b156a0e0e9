import TestSupport
import Testing

struct JudgeTests {
    private static let now = Timestamp(seconds: 1_800_000_000)
    private static let storeDown = Failure(.storeUnavailable, "outage", "", kind: .outage)
    private static let storeBusy = Failure(.storeUnavailable, "overload", "")
    private static let vendorDown = Failure.vendorOutage("unreachable", "")

    private func app(_ tier: String = "standard", _ level: ProofLevel = .signed, byGrant: Bool = false) -> Principal {
        let now = Self.now
        let claims = InstallClaims(
            id: "id", app: "shop", platform: .apple, tier: tier, attestedAt: now - .hours(2), version: nil,
            isWithoutVerdict: false, statedAt: now)
        let grant = GrantTerms(name: "", uses: 1, issued: now, expires: now, installEnrolledAt: now)
        return .app(AppPrincipal(claims, level: level, grant: byGrant ? grant : nil))
    }

    /// The decision, and after a colon each query that it took. Every query fails with `store`, if that is given.
    private func decide(_ keys: String, _ authentication: Authentication, store: Failure? = nil) async throws -> String
    {
        let yaml = """
            upstreams: {api: "http://127.0.0.1:1"}
            apps: {shop: {apple: {app_ids: [ABCDE12345.shop]}}, other: {apple: {app_ids: [ABCDE12345.other]}}}
            routes: [{path: /**, \(keys)}]
            """
        let policy = try Policy(yaml: yaml.bytes, path: "policy.yaml") { _ in nil }
        var input = Judge.Input(authentication, at: Self.now)
        var asked: [String] = []
        let decision = await Judge(policy).decide(&input, on: RouteMatch(policy.routes.all[0])) { query in
            if case .methodOverride = query { return .flag(false) }
            asked.append(String("\(query)".prefix { $0 != "(" }))
            if let store { return .failed(store) }
            return query == .stepUp ? .stepUpUser(nil) : query == .facts ? .facts(Facts()) : .charged
        }
        let verdict =
            switch decision! {
            case .allowPublic: "public"
            case .allow: "allow"
            case .allowUnverified(let failure): "unverified " + failure.code.rawValue
            case .deny(let failure): failure.code.rawValue
            }
        return ([verdict] + asked).joined(separator: ": ")
    }

    @Test func itAsksOnlyWhatTheDecisionHangsOnAndChargesTheGrantLast() async throws {
        let cases: [(String, Principal, String)] = [
            ("proof: none", app(), "public"), ("step_up: true", app(), "allow"),
            ("proof: attested", app(), "evidence_required"), ("rate_limit: 1/m", app("strong", .dpop), "proof_missing"),
            ("apps: [other]", app(), "app_not_allowed"), ("max_attestation_age: 1h", app(), "attestation_stale"),
            ("rate_limit: 1/m", app("low"), "tier_insufficient: facts"),
            ("step_up: true", app("low"), "step_up_required: stepUp: facts"),
            ("mode: observe", app("low"), "unverified tier_insufficient: facts"),
            ("tier: low", app(byGrant: true), "grant_not_allowed"),
            ("grants: true, rate_limit: 1/m", app(byGrant: true), "allow: rateLimit: grantUse"),
        ]
        for (keys, principal, expected) in cases {
            #expect(try await decide(keys, .proved(principal)) == expected, "\(keys)")
        }
    }

    @Test func anOutageExcusesOnlyTheChecksThatItPrevents() async throws {
        let open = "on_outage: forward, rate_limit: 1/m, grants: true"
        let cases: [(String, Authentication, Failure?, String)] = [
            ("on_outage: deny", .unconfirmed(app(), outage: Self.storeDown), nil, "store_unavailable"),
            (open, .unconfirmed(app(), outage: Self.storeDown), nil, "unverified store_unavailable"),
            (open, .unconfirmed(app("low"), outage: Self.storeDown), Self.storeDown, "tier_insufficient: facts"),
            (open, .unconfirmed(app("low", .attested), outage: Self.vendorDown), nil, "vendor_unavailable: facts"),
            (open, .unconfirmed(app(), outage: Self.vendorDown), nil, "unverified vendor_unavailable: rateLimit"),
            (open, .proved(app()), Self.storeDown, "unverified store_unavailable: rateLimit"),
            (open, .proved(app()), Self.storeBusy, "store_unavailable: rateLimit"),
            (open, .proved(app(byGrant: true)), Self.storeDown, "store_unavailable: rateLimit"),
            (open + ", step_up: true", .proved(app("low")), Self.storeDown, "store_unavailable: stepUp"),
            (open, .failed(Self.storeDown), nil, "store_unavailable"),
            ("mode: observe", .failed(Failure(.requestTimeout, "http", "")), nil, "request_timeout"),
        ]
        for (keys, authentication, store, expected) in cases {
            #expect(try await decide(keys, authentication, store: store) == expected, "\(keys)")
        }
    }
}
