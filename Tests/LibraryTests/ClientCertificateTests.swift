import TestSupport
import Testing

struct ClientCertificateTests {
    /// Asks twice, the second time on a resumed session.
    private static let client = """
        import socket, ssl, sys
        port, authority, version, *identity = sys.argv[1:]
        context = ssl.create_default_context(cafile=authority)
        context.maximum_version = ssl.TLSVersion[version]
        if identity: context.load_cert_chain(*identity)
        session = None
        for _ in range(2):
            raw = socket.create_connection(("127.0.0.1", int(port)), timeout=10)
            with context.wrap_socket(raw, server_hostname="gate.test", session=session) as tls:
                tls.sendall(b"GET / HTTP/1.1\\r\\nHost: a\\r\\n\\r\\n")
                print(tls.recv(4096).decode().split("\\r\\n")[-1], tls.session_reused)
                session = tls.session
        """

    let scratch = try! Scratch()
    let root = try! Issuer(root: "Clients", kind: .p256)
    let clock = TestClock()

    private func identity(
        under root: Issuer? = nil, names: [(UInt8, String)] = [], purpose: ObjectID = "1.3.6.1.5.5.7.3.2"
    ) throws -> TLSIdentity {
        var middle = Issuer.Template(name: "Issuing", isAuthority: true)
        middle.notAfter = clock.now + .days(1)
        let issuer = try (root ?? self.root).issue(middle)
        var template = Issuer.Template(name: "common")
        template.extensions = [("2.5.29.37", DER.sequence(DER.identifier(purpose)))]
        if !names.isEmpty {
            template.extensions.append(("2.5.29.17", DER.sequence(names.map { DER.element([$0], $1.bytes) })))
        }
        let leaf = try issuer.issue(template)
        let name = Bytes.random(4).hex
        return TLSIdentity(
            certificatePath: try scratch.write(name + ".pem", leaf.certificate.pem + "\n" + issuer.certificate.pem),
            keyPath: try scratch.write(name + ".key", leaf.key.pem))
    }

    private func withGate(asks: Bool = true, test: (ServerFixture, String) async throws -> Void) async throws {
        let certificates = try TestCertificates(in: scratch)
        let authority = try ClientAuthority(path: scratch.write("clients.pem", root.certificate.pem))
        let other = try ClientAuthority(path: certificates.authorityPath)
        try await withServer {
            $0.tls = try TLSServer(
                certificates.identity(for: "127.0.0.1"), others: [certificates.identity(for: "gate.test")],
                requestsClientCertificate: asks)
        } answer: { exchange in
            let chosen = exchange.request.path.text == "/other" ? other : authority
            let text =
                switch exchange.clientCertificate?.verify(against: chosen, at: clock.now) {
                case nil: "none"
                case .success(let names): "[\(names.joined(separator: " "))]"
                case .failure(let fault): fault.description
                }
            await exchange.send(Response(type: "text/plain", body: text.bytes))
        } test: {
            try await test($0, certificates.authorityPath)
        }
    }

    @Test(arguments: ["TLSv1_2", "TLSv1_3"]) func anyCertificateConnectsAndIsJudgedAlikeOnResumption(version: String)
        async throws
    {
        let names: [(UInt8, String)] = [
            (0x82, "a.test"), (0x86, "spiffe://a/b"), (0x81, "c@a.test"), (0x82, "b.test\0.c"),
        ]
        let cases: [(TLSIdentity?, String)] = [
            (nil, "none"), (try identity(), "[common]"), (try identity(names: names), "[a.test spiffe://a/b c@a.test]"),
            (try identity(names: [(0x87, "\u{7f}\0\0\u{1}")]), "[]"),
            (try identity(under: Issuer(root: "Strangers", kind: .p256)), "unable to get local issuer certificate"),
            (try identity(purpose: "1.3.6.1.5.5.7.3.1"), "certificate purpose"),
        ]
        try await withGate { fixture, authority in
            for (identity, expected) in cases {
                let files = identity.map { [$0.certificatePath, $0.keyPath] } ?? []
                let child = try Child(
                    ["python3", "-c", Self.client, String(fixture.endpoint.port), authority, version] + files)
                try await child.end()
                let lines = child.output.trimmed.pieces("\n")
                #expect(
                    lines.count == 2 && lines[0].hasSuffix(expected + " False")
                        && lines[1].hasSuffix(expected + " True"), "\(lines) \(child.errors)")
            }
        }
    }

    @Test(arguments: [false, true]) func aVerdictHoldsForOneAuthorityUntilTheChainExpires(http2: Bool) async throws {
        let identity = try identity()
        try await withGate { fixture, authority in
            let tls = try TLSClient(authorityPath: authority, identity: identity, http2: http2)
            let client = try await HTTPClient(
                HTTPURL("https://\(fixture.endpoint)")!, on: Loops.peers, tls: tls, http2: http2)
            func ask(_ path: String) async throws -> String { try await client.send(Request("GET", path)).body.text }
            #expect(
                try await [ask("/"), ask("/other"), ask("/")] == [
                    "[common]", "unable to get local issuer certificate", "[common]",
                ])
            clock.advance(.days(1) + .seconds(1))
            #expect(try await ask("/") == "certificate has expired")
            await client.close()
        }
    }

    @Test func noneIsAskedForByDefaultAndABadAuthorityFileIsRefused() async throws {
        let identity = try identity()
        try await withGate(asks: false) { fixture, authority in
            let tls = try TLSClient(authorityPath: authority, identity: identity)
            let request = "GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"
            #expect(try await Wire.exchange(request, with: fixture.endpoint, tls: tls).hasSuffix("none"))
        }
        #expect(throws: OperatorError.self) { try ClientAuthority(path: identity.keyPath) }
    }
}
