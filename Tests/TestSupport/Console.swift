extension GatewayFixture {
    /// Calls the admin API with a JSON body.
    @discardableResult
    package func post(_ path: String, _ body: JSON = .object([]), token: String? = nil) async throws -> Response {
        try await sendAsAdmin(Request(post: path, body).with("Authorization", token.map { "Bearer " + $0 }))
    }

    /// One route's row of the impact report, once every replica has published.
    package func impact(on route: String, hours: Int = 24, replica: Int = 0) async throws -> JSON {
        for runtime in runtimes { try await runtime.catchUp() }
        let report = try await admin("GET", "/api/impact?hours=\(hours)", replica: replica).json
        let rows = (report["routes"].array ?? []) + (report["endpoints"].array ?? [])
        return rows.first { $0["route"].string == route } ?? .null
    }

    package func refusals(_ query: String = "", replica: Int = 0) async throws -> [JSON] {
        try await admin("GET", "/api/refusals?q=" + query, replica: replica).json["refusals"].array ?? []
    }
}

extension SimulatedApp {
    /// Makes a request that the sample API answers by naming the user.
    package func signingIn(as user: String) async throws -> Response {
        try await call(get("/low/login", ("X-Sample-User", user)))
    }

    /// The same, where it must succeed.
    @discardableResult
    package func signIn(as user: String) async throws -> SimulatedApp {
        let response = try await signingIn(as: user)
        guard response.status == 200 else { throw OperatorError("signing in gave \(response.outcome)") }
        return self
    }
}

extension JSON {
    package func numbers(_ names: String...) -> [Int?] { names.map { self[$0].int } }
}

extension SimulatedApp {
    /// Signs in, and has the sample API say that the user has passed a second factor.
    @discardableResult
    package func stepUp(as user: String) async throws -> SimulatedApp {
        let response = try await call(get("/login", ("X-Sample-User", user), ("X-Sample-Step-Up", "86400")))
        guard response.status == 200 else { throw OperatorError("stepping up gave \(response.outcome)") }
        return self
    }

    /// The outcome of a signed request to each path.
    package func outcomes(_ paths: String...) async throws -> [String] {
        var found: [String] = []
        for path in paths { found.append(try await call(get(path)).outcome) }
        return found
    }
}

extension GatewayFixture.Setup {
    /// Takes installs without evidence, and has a route for each way in.
    package mutating func openWaysIn() {
        unattested = true
        routes = """
            - {path: /login, tier: unproven}
            - {path: /low/login, tier: unproven}
            - {path: /pay, proof: attested, step_up: any}
            - {path: /step, step_up: true}
            - {path: /step/attested, proof: attested, step_up: true}
            - {path: /any, step_up: any}
            - {path: /fresh, tier: unproven, max_attestation_age: 1h}
            - {path: /fresh/any, tier: unproven, max_attestation_age: 1h, step_up: any}
            - {path: /forward, on_outage: forward}
            - {path: /forward/attested, proof: attested, tier: low, on_outage: forward}

            """ + Self.routes
    }
}
