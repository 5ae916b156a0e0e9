/// One entry of a `rate_limit`. Every other way to write a rate is loaded into these.
package struct RateLimit: Sendable, CustomStringConvertible {
    /// Which requests are counted together.
    package enum Key: Equatable, Sendable, CustomStringConvertible {
        /// One install's, or one subject's of a caller.
        case install
        /// Those of all the installs that have the same latest user.
        case user
        case network, attestationKey, route
        case value(RequestValue)
        /// One subject's of a caller, on every route.
        case caller

        package var description: String {
            switch self {
            case .install: "install"
            case .user: "user"
            case .network: "network"
            case .attestationKey: "attestation_key"
            case .route: "route"
            case .value(let value): value.description
            case .caller: "caller"
            }
        }

        package var value: RequestValue? { if case .value(let value) = self { value } else { nil } }
    }

    package let key: Key
    package let rate: Rate
    /// Those that it holds for, best first. Nil for all.
    package var tiers: [String]?
    /// Only replies with these statuses count. Nil where every request does.
    package var statuses: [Int]?
    /// Tells its counts from those of the route's other entries. Empty for the first plain one by install or by user.
    package var label: String = ""

    package var description: String {
        "\(rate) by \(key)" + (tiers.map { " for " + $0.joined(separator: " and ") } ?? "")
            + (statuses.map { " counting " + $0.map { String($0) }.joined(separator: " and ") } ?? "")
    }
}

/// A place in a request that holds a value, such as `body.user.email`.
package struct RequestValue: Equatable, Sendable, CustomStringConvertible {
    package enum Place: String, Sendable { case header, query, body }

    package let place: Place
    package let name: String

    package init(place: Place, name: String) {
        self.place = place
        self.name = name
    }

    package var description: String { place.rawValue + "." + name }
}
