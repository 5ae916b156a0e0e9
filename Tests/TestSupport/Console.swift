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
