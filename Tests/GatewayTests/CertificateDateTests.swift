import TestSupport
import Testing

struct CertificateDateTests {
    private static let now = Timestamp(seconds: Timestamp.now.seconds)
    private static let keys = "certificate: c.pem, key: c.key"

    /// Writes `c.pem` with a certificate for each end, in days from now, and `c.key` for the first.
    private func write(ending days: [Int], starting: Int = -90, to scratch: Scratch) throws {
        let root = try Issuer(root: "Test", kind: .p256)
        let all = try days.map { day in
            var template = Issuer.Template(name: "a.test \(day)", isAuthority: true)
            (template.notBefore, template.notAfter) = (Self.now + .days(starting), Self.now + .days(day))
            return try root.issue(template)
        }
        try scratch.write("c.pem", all.map(\.certificate.pem).joined())
        try scratch.write("c.key", all[0].key.pem)
    }

    private func policy(_ lines: String, in scratch: Scratch) throws -> String {
        try scratch.write("session.pem", simulation.sessionKey.pem)
        let upstreams = lines.hasPrefix("upstreams") ? "" : "upstreams: {api: 'http://127.0.0.1:9'}"
        let rest =
            "apps: {a: {apple: {app_ids: [ABCDE12345.a]}}}\nroutes: [{path: /**}]\nsession: {keys: [session.pem]}"
        return try scratch.write("p.yaml", [lines, upstreams, rest].joined(separator: "\n"))
    }

    @Test(arguments: [
        "tls: {\(keys)}", "upstreams: {api: {url: 'https://127.0.0.1:9', tls: {\(keys)}}}",
        "upstreams: {api: {url: 'https://127.0.0.1:9', tls: {ca: c.pem}}}",
        "store: {url: 'rediss://127.0.0.1:9', tls: {\(keys)}}",
        "store: {url: 'rediss://127.0.0.1:9', tls: {ca: c.pem}}",
        "callers: {b: {client_certificate: {ca: c.pem}}}\ntls: {certificate: front.pem, key: front.key}",
        "vendors: {apple: {attestation_roots: [c.pem]}}",
    ])
    func checkFailsOnEveryKindThatHasEnded(lines: String) async throws {
        let scratch = try Scratch()
        _ = try TestCertificates(in: scratch).identity(for: "a.test", file: "front")
        let path = try policy(lines, in: scratch)
        try write(ending: [-1], to: scratch)
        let ended = try await attestgate("check", "--policy", path)
        #expect(ended.status == 1 && !ended.output.contains("is valid"))
        #expect(
            ended.errors.contains("p.yaml:1:")
                && ended.errors.contains("c.pem ended at \(Self.now - .days(1)); replace"))
        try write(ending: [90], to: scratch)
        let sound = try await attestgate("check", "--policy", path)
        #expect(sound.status == 0 && !sound.errors.contains("c.pem"), "\(sound)")
    }

    @Test(arguments: [
        (true, [90, -1], -90, 1, "ended at"), (false, [90, -1], -90, 0, "though others there hold"),
        (true, [3], -90, 0, "renew it"), (true, [90], 1, 1, "is not valid before"),
    ])
    func aChainNeedsEveryCertificateAndABundleOne(isChain: Bool, days: [Int], start: Int, status: Int, told: String)
        async throws
    {
        let scratch = try Scratch()
        try write(ending: days, starting: start, to: scratch)
        let lines = isChain ? "tls: {\(Self.keys)}" : "store: {url: 'rediss://127.0.0.1:9', tls: {ca: c.pem}}"
        let result = try await attestgate("check", "--no-secrets", "--policy", policy(lines, in: scratch))
        #expect(result.status == status && result.errors.contains(told), "\(result)")
    }

    @Test func aMetricGivesTheDateInForce() async throws {
        try await withPipeline { fixture in
            for day in [-1, 90] {
                try write(ending: [day], to: fixture.scratch)
                try await fixture.reload { $0.top = "tls: {\(Self.keys)}" }
                let series = try await fixture.series(.certificateExpiry).filter { $0["use"].string == "tls" }
                #expect(series.map { $0["value"].int } == [(Self.now + .days(day)).seconds])
            }
        }
    }
}
