/// The paths that the gateway answers before it looks at any route, for tools that run no pipeline.
extension Policy {
    package static let reservedPrefix: String = "/attest/v1/"

    /// With the methods that each takes.
    package var ownEndpoints: [String: [String]] {
        var all = [Self.reservedPrefix + "jwks.json": ["GET", "HEAD"]]
        for name in ["challenge", "enroll", "session", "grant"] { all[Self.reservedPrefix + name] = ["POST"] }
        if apps.contains(where: { ($0.apple?.signedRequests ?? .off) != .off }) {
            for path in ["/apple/attest-init", "/apple/attest"] { all[path] = ["POST"] }
        }
        return all
    }

    package func answersItself(_ path: String) -> Bool {
        path.hasPrefix(Self.reservedPrefix) || ownEndpoints[path] != nil
    }
}
