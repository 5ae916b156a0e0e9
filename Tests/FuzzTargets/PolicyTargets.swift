import Gateway
import Operations
import Policy

/// Paths, and the files that an operator supplies.
extension FuzzTarget {
    private static let frame: String = """
        upstreams: {api: "http://127.0.0.1:9"}
        apps: {shop: {apple: {app_ids: [\(Simulation.appID)]}}}

        """

    /// No path that a lenient server would take for one under `/admin` reaches the public route.
    static var path: FuzzTarget {
        get throws {
            let routes = "routes: [{path: /admin/**}, {path: /a/*/b/**/c}, {path: /**, proof: none, name: public}]"
            let table = try Policy(yaml: (frame + routes).bytes, path: "policy.yaml") { _ in nil }.routes
            let seeds = ["/admin/x", "/a/1/b/2/3/c", "/x%2Fy;z=1/É/", "/x//y.z/%2541"]
            return FuzzTarget(name: "path", seeds: seeds.map(\.bytes)) { bytes in
                guard bytes.slice.isOriginForm, !bytes.contains(UInt8(ascii: "?")),
                    case .route(let route) = table.match(method: "GET", host: [], path: bytes.slice)
                else { return false }
                for decoded in [bytes, bytes.percentDecoded] where route.name == "public" {
                    var segments: [Bytes] = []
                    for piece in decoded.split(whereSeparator: { $0.is("/") || $0.is("\\") }) {
                        let name = piece.prefix { !$0.is(";") }.map(\.lowercased)
                        if name == "..".bytes { _ = segments.popLast() }
                        if ![[], ".".bytes, "..".bytes].contains(name) { segments.append(name) }
                    }
                    try require(segments.first != "admin".bytes, "a path under /admin is public")
                }
                return true
            }
        }
    }

    static func policy(_ simulation: Simulation) -> FuzzTarget {
        let full = """
            listen: "[::1]:8080"
            admin: {listen: 127.0.0.1:9901, token: "${TOKEN}"}
            workers: auto
            public_url: [https://a.test]
            trusted_proxies: [10.0.0.0/8]
            proxy_protocol: true
            tls: {certificate: a.pem, key: a.key}
            forward_auth: {listen: 127.0.0.1:8081, dialect: envoy, body: true}
            store: {url: ["rediss://u:p@a:1/2"], tls: {ca: ca.pem}, key_prefix: "a:", sentinel: main}
            session: {keys: [session.pem], ttl: 10m}
            limits: {max_signed_body: 1MiB, enrollments: 80/s, streams: 1_000}
            log: {access: refusals}
            drain: {delay: 0}
            retention: {installs: 9d}
            alerts: {webhook: "https://a.test/h", secret: s, period: 1h}
            upstreams:
              api: {url: [https://a.test], http2: yes, host: b, health_check: {path: /h}, tls: {server_name: c}}
            tiers:
              - &best {name: a, apple: {bundle_version: ">= 1.2", os: [ios]}, observe: {apple: {mac_secure: true}}}
              - {<<: *best, name: standard, android: [{device: {not: [UNKNOWN]}, patch_age: "< 90"}, any]}
            routes:
              - {path: /a/*, methods: [GET], hosts: [a.test], mode: 12.5%, rate_limit: {a: 3/m}, strip_prefix: /a}
              - {path: /B%20/**, grants: {max_uses: 2}, cors: {origins: ["*"]}, apps: [shop], on_outage: forward}
            \(simulation.policy(vendors: "http://127.0.0.1:9", apple: [Simulation.fraudMetricSetting]))
            """
        let callersOnly = """
            upstreams: {api: "http://127.0.0.1:9"}
            callers: {site: {jwt: {keys: [a.pem], issuer: login, audience: web}}}
            routes: [{path: /a, callers: [site]}]
            """
        let seeds = [full, callersOnly, frame + "routes: [{path: /**}]\ntiers:\n" + Tiers.standardYAML]
        return FuzzTarget(name: "policy", seeds: seeds.map(\.bytes)) { bytes in
            let policy: Policy
            do throws(PolicyError) {
                policy = try Policy(yaml: bytes, path: "policy.yaml") { $0 == "TOKEN" ? "sixteen or more bytes" : nil }
            } catch {
                let lines = error.description.bytes.split(separator: 10)
                try require(
                    !lines.isEmpty
                        && lines.allSatisfy { $0.starts(with: "policy.yaml:".utf8) || $0.text == "and more" },
                    "a mistake is told without its place")
                return false
            }
            try require(!policy.routes.all.isEmpty, "a policy loads without routes")
            try require(!policy.apps.isEmpty || !policy.callers.isEmpty, "a policy loads without apps or callers")
            _ = policy.routes.match(method: "GET", host: "a.test".slice, path: "/a/B%20;c".slice)
            _ = policy.tiers.tier(for: Facts(["bundle_version": ["1.2"], "patch_age": ["3"]]), on: .apple)
            return true
        }
    }

    /// However the file is cut into reads, it gives the same rows.
    static func importFile(_ evidence: SeedEvidence) throws -> FuzzTarget {
        let policy = try Policy(yaml: (frame + "routes: [{path: /**}]").bytes, path: "policy.yaml") { _ in nil }
        let point = evidence.key.p256?.point ?? []
        let pem = PEM.block("PUBLIC KEY", evidence.key.publicDER)
        let csv = "Keys\r\nKey ID;Public key;Counter;App\r\n\(point.sha256.base64);\"\(pem)\";'7;\"shop\"\r\n"
        let lines = """
            {"publicKey":"\(point.hex)","signCount":1,"environment":"development","revoked_at":"2026-01-01T00:00:00Z"}
            {"format":1,"key_id":"\(point.sha256.base64URL)","counter":2,"receipt":{"receipt":"AA","expires":5},\
            "install":{"a":"shop","p":"apple","e":1,"f":{"os":["x"]},"u":[["ann",3]]}}
            {"format":1,"history":{"user":"ann","unavailable":[{"reason":"r","at":"2026-01-01T00:00:00Z"}]}}
            """
        let array = """
            [{"id":1,"public_key_der":"0x\(point.hex)","assertion_counter":1.5e6,"note":"]}\\"","status":"revoked"},
             {"publicKey":{"$binary":{"base64":"\(point.base64)"}},"counter":"1,500,000","deleted_at":"2026-01-02 03:04+01"}]
            """
        let utf16 = ("\u{feff}" + csv).utf16.flatMap { Bytes(bigEndian: UInt64($0), count: 2).reversed() as Bytes }
        func rows(_ pieces: [ByteSlice]) -> [ImportReader.Row]? {
            var reader = ImportReader()
            return try? (pieces.filter { !$0.isEmpty } + [[]]).flatMap { try reader.rows(adding: Bytes($0)) }
        }
        return FuzzTarget(name: "import", seeds: [csv.bytes, lines.bytes, array.bytes, utf16]) { bytes in
            let whole = rows([bytes.slice])
            try require(rows(bytes.inPieces) == whole, "the cuts change the rows")
            let defaults = ImportedRow.Defaults(app: nil, environment: "production")
            let read = (whole ?? []).map { try? ImportedRow($0.content.get(), defaults, policy: policy, at: now) }
            return !read.isEmpty && read.allSatisfy { $0 != nil }
        }
    }
}
