import Primitives

/// The routes in order. A request must satisfy each route that some reading of it selects.
package final class RouteTable: Sendable {
    package enum Match: Sendable {
        case route(Route)
        /// Lenient readings select others, which forward alike.
        case several(Route, others: [Route])
        case none
        case ambiguous(String)
    }

    /// The most that the path's length times the number of its readings may come to.
    package static let maximumWork: Int = 64 << 10

    package let all: [Route]
    private let index: RouteIndex
    private let namedHosts: Set<String>
    /// No route refuses anything, all forward alike, and none adds a prefix that a path could climb out of.
    private let isObservingOnly: Bool
    private let normalizations: PathNormalization

    init(_ routes: [Route]) {
        all = routes
        index = RouteIndex(routes)
        isObservingOnly = routes.allSatisfy {
            ($0.isPublic && $0.graphQL == nil || $0.requirements.enforcedShare == 0)
                && $0.forwarding.goesAlike(routes[0].forwarding) && $0.forwarding.addPrefix.isEmpty
        }
        namedHosts = Set(routes.flatMap { $0.hosts ?? [] })
        normalizations = routes.reduce([]) { $0.union($1.path.normalizations) }
    }

    /// `overrides` are the values of any method-override headers.
    package func match(method: String, overrides: [String] = [], host: ByteSlice, path: ByteSlice) -> Match {
        guard !PathNormalization.hasUnsafeSegments(path) else {
            return .ambiguous("the path holds a dot segment, a backslash or a NUL")
        }
        let host = namedHosts.isEmpty ? nil : Self.hostName(host.text)
        guard namedHosts.isEmpty || host.map(namedHosts.contains) == true else { return .none }
        let asSent = first(method: method, host: host, segments: PathNormalization().segments(of: path), as: [])

        let taken = PathNormalization(affecting: path).union(normalizations)
        let isPlainMethod = overrides.isEmpty && method.utf8.allSatisfy { !$0.isLetter || $0 != $0.lowercased }
        if taken.isEmpty, isPlainMethod { return asSent.map(Match.route) ?? .none }

        let methods = Set([method] + ([method] + overrides).map { $0.trimmed.uppercased() })
        let readings = taken.mixtures
        // A URL parser takes what follows two slashes for a host, and the rest for the path.
        let afterHost = path.drop { $0.is("/") }.drop { !$0.is("/") }
        let paths = path.starts(with: "//".utf8) ? [path, afterHost.isEmpty ? path.prefix(1) : afterHost] : [path]
        guard readings.count * path.count * methods.count <= Self.maximumWork else {
            return .ambiguous("the path has too many readings to compare")
        }
        var others: [Route] = []
        for reading in readings {
            for (segments, method) in paths.map(reading.segments).flatMap({ segments in methods.map { (segments, $0) } }
            ) {
                guard case let other = first(method: method, host: host, segments: segments, as: reading),
                    other !== asSent
                else { continue }
                guard let asSent, let other, other.forwarding.goesAlike(asSent.forwarding) else {
                    return .ambiguous(
                        "as sent it selects \(asSent?.name ?? "no route"), read leniently \(other?.name ?? "no route")")
                }
                if !others.contains(where: { $0 === other }) { others.append(other) }
            }
        }
        return asSent.map { others.isEmpty ? .route($0) : .several($0, others: others) } ?? .none
    }

    /// Where nothing is enforced, a path that cannot be read safely is observed like any other, by the route for `/**`.
    package func catchAllWhileObserving(method: String, host: ByteSlice) -> Route? {
        guard isObservingOnly else { return nil }
        let name = Self.hostName(host.text)
        guard namedHosts.isEmpty || name.map(namedHosts.contains) == true else { return nil }
        return all.first { $0.path.text == "/**" && !$0.isPublic && $0.applies(toMethod: method, host: name) }
    }

    private func first(method: String, host: String?, segments: [ByteSlice], as reading: PathNormalization) -> Route? {
        let position = index.first(for: segments) {
            all[$0].path.matches(segments, as: reading) && all[$0].applies(toMethod: method, host: host)
        }
        return position.map { all[$0] }
    }

    /// Without its port, its case or a final dot.
    package static func hostName(_ authority: String) -> String? {
        HostPort(authority, defaultPort: 0).map { $0.host.hasSuffix(".") ? String($0.host.dropLast()) : $0.host }
    }

    /// An earlier route that takes requests from this one, if together the earlier ones take them all.
    /// With `methods`, only requests with those count.
    func shadow(of position: Int, for methods: Set<String>? = nil) -> Route? {
        let route = all[position]
        var earlier: Set<Int> = []
        _ = index.first(for: PathNormalization.all.segments(of: route.path.text.slice)) { candidate in
            if candidate < position, all[candidate].path.covers(route.path) { earlier.insert(candidate) }
            return candidate >= position
        }
        let wider = earlier.sorted().map { all[$0] }
        let methods: [String?] = (methods ?? route.methods).map(Array.init) ?? [nil]
        let hosts: [String?] = route.hosts.map(Array.init) ?? (namedHosts.isEmpty ? [nil] : Array(namedHosts))
        let takers = methods.flatMap { method in
            hosts.map { host in wider.first { $0.applies(toMethod: method, host: host) } }
        }
        return takers.contains { $0 == nil } ? nil : takers.compactMap { $0 }.min { $0.position < $1.position }
    }
}
