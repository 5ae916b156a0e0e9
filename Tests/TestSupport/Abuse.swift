/// Signals and blocks, in memory.
extension GatewayFixture {
    package static let signalRoutes = """
        - {path: /low/**, tier: low}
        - {path: /token/**, proof: token}
        - {path: /deny/**, on_signal: deny, grants: true}
        - {path: /attested/**, on_signal: deny, proof: attested}
        - {path: /step/**, on_signal: step_up}
        - {path: /mixed/**, on_signal: {reported: deny, many_users: step_up}}
        - {path: /observed/**, on_signal: deny, mode: observe}
        - {path: /**}
        """

    package static func address(_ number: Int) -> String { "11.\(number / 256).\(number % 256).7" }

    /// Puts the app at an address, before one of the replicas.
    @discardableResult
    package func move(_ app: SimulatedApp, to address: String, replica: Int = 0) async throws -> SimulatedApp {
        app.client = try await client(at: address, replica: replica)
        app.origin = app.client.url.description
        return app
    }

    /// A phone that has yet to enrol.
    package func android(under key: Issuer, isRemote: Bool = false, at address: String, replica: Int = 0) async throws
        -> SimulatedApp
    {
        let app = try android { ($0.attestationKey, $0.isRemotelyProvisioned, $0.tokens) = (key, isRemote, .classic) }
        return try await move(app, to: address, replica: replica)
    }

    package func remoteKey(certificatesIssued: UInt16 = 8) throws -> Issuer {
        try simulation.remoteKey(certificatesIssued: certificatesIssued, until: clock.now + .days(60))
    }

    /// Lets every replica tell and hear what it would within two seconds.
    package func settle() async throws { for runtime in runtimes + runtimes.dropLast() { try await runtime.catchUp() } }

    package func findings(replica: Int = 0) async throws -> [JSON] {
        try await admin("GET", "/api/findings", replica: replica).json["findings"].array ?? []
    }

    package func events(_ name: String) -> [JSON] { log.filter { $0["event"].string == name } }
}

extension Issuer {
    /// As `attestation_key` gives it.
    package var digest: String { certificate.publicKeyInfo.sha256.hex }
}

extension SimulatedApp {
    /// What the API is told, on a route that forwards.
    package func signals() async throws -> String? { try await call(get("/a")).seen("x-attest-signals") }
}
