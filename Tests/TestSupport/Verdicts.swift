import Store

/// What `impact` and `explain` say of a gateway in this process, under its clock.
extension GatewayFixture {
    private var storeSource: StoreSource {
        get throws {
            try StoreSource(runtimes[0].configuration.policy.store, role: .tool(creating: false), clock: clock.read)
        }
    }

    /// `policy` is the one in force unless given. With `ofCandidate`, the gate is for the candidate of the last reload.
    package func gate(ofCandidate: Bool = false, routes: [String] = [], policy: Policy? = nil) async throws
        -> ImpactGate
    {
        // Each round waits on the store, behind the reads of any comparison or forecast that is under way.
        for _ in 0..<3 { try await catchUp() }
        let report = ImpactReport(
            of: policy ?? runtimes[0].configuration.policy,
            candidate: ofCandidate ? try Policy(path: scratch.path + "/candidate.yaml") : nil, hours: 24, routes: routes
        )
        return try await Loops.peers.run { [source = try storeSource, clock] in
            try await source.withStore(on: Loops.peers) { try await report.read(from: $0, at: clock.now).gate }
        }
    }

    /// The code that enforcing would refuse the install with, or 200.
    package func explanation(of app: SimulatedApp, at path: String, under policy: Policy? = nil) async throws -> String
    {
        let policy = policy ?? runtimes[0].configuration.policy
        let match = try policy.routes.match(get(path).head)
        return try await Loops.peers.run {
            [source = try storeSource, id = Install.canonicalID(app.installID) ?? "", clock] in
            try await source.withStore(on: Loops.peers) { store in
                let installs = InstallService(store: store, policy: policy, on: Loops.peers, clock: clock.read)
                return await installs.explainer.failure(ofInstall: id, on: match, at: clock.now)?.code.rawValue ?? "200"
            }
        }
    }
}
