import Primitives

/// The routes in order. A request must satisfy each route that some reading of it selects.
package final class RouteTable: Sendable {
    package enum Match: Sendable {
        case route(Route)
        /// Lenient readings select others.
        case several(Route, others: [Route])
        case none
        case ambiguous(String)
    }

    /// What a request names beside its own method, host and path, and which some frameworks obey instead.
    package struct Overrides {
        package var methods: [String]
        package var hosts: [ByteSlice] = []
        package var paths: [ByteSlice] = []
        /// It could name any method, in a body that cannot be read.
        package var mayNameAnyMethod: Bool = false

        package init(methods: [String] = []) { self.methods = methods }

        fileprivate var isEmpty: Bool { methods.isEmpty && hosts.isEmpty && paths.isEmpty && !mayNameAnyMethod }
    }

    /// The most that the path's length times the number of its readings may come to.
    package static let maximumWork: Int = 64 << 10
    /// Stands for every method that no route names.
    private static let unnamedMethod: String = ""

    package let all: [Route]
    /// Each route, followed by its GraphQL rules.
    package var withRules: [Route] { all.flatMap(\.withRules) }
    let index: RouteIndex
    /// Empty when no route has `hosts`, and every host is served.
    let servedHosts: Set<String>
    private let namedMethods: Set<String>
    /// GraphQL servers are mounted at a path, and answer for all that lies under it.
    private let mounted: [Route]
    private let mountedIndex: RouteIndex
    /// Of the routes that name methods, whatever their hosts.
    private let methodIndex: RouteIndex
    /// No route refuses anything, all forward alike, and none adds a prefix that a path could climb out of.
    private let isObservingOnly: Bool
    /// The same while every route is overridden.
    private let isObservingWhenRelaxed: Bool
    private let normalizations: PathNormalization

    init(_ routes: [Route], publicHosts: [String] = []) {
        all = routes
        index = RouteIndex(routes)
        func isObserving(under relaxation: Relaxation?) -> Bool {
            routes.allSatisfy {
                ($0.checksNothing && $0.graphQL == nil || !$0.requirements.areEnforced(under: relaxation))
                    && $0.forwarding.goesAlike(routes[0].forwarding) && $0.forwarding.addPrefix.isEmpty
            }
        }
        isObservingOnly = isObserving(under: nil)
        isObservingWhenRelaxed = isObserving(under: .all)
        let named = routes.flatMap { $0.hosts ?? [] }
        servedHosts = named.isEmpty ? [] : Set(named + publicHosts)
        namedMethods = Set(routes.flatMap { $0.methods ?? [] })
        mounted = routes.filter { $0.graphQL != nil && !$0.path.endsOpen }
        mountedIndex = RouteIndex(mounted, withAllUnderThem: true)
        methodIndex = RouteIndex(routes.filter { $0.methods != nil }, byHost: false)
        normalizations = routes.reduce([]) { $0.union($1.path.normalizations) }
    }

    package func match(
        method: String, overrides: Overrides = Overrides(), host: @autoclosure () -> ByteSlice, path: ByteSlice
    ) -> Match {
        guard !PathNormalization.hasUnsafeSegments(path),
            !overrides.paths.contains(where: PathNormalization.hasUnsafeSegments)
        else {
            return .ambiguous("the path holds a dot segment, a backslash or a NUL")
        }
        let host = servedHosts.isEmpty ? nil : Self.hostName(host().text)
        guard isServed(host) else { return .none }
        let segments = PathNormalization().segments(of: path)
        let asSent = first(method: method, host: host, segments: segments, as: [])
        let taken = overrides.paths.reduce(PathNormalization(affecting: path).union(normalizations)) {
            $0.union(PathNormalization(affecting: $1))
        }
        let isPlainMethod = method.withSpan { name in
            name.indices.allSatisfy { !name[$0].isLetter || name[$0] != name[$0].lowercased }
        }
        if taken.isEmpty, isPlainMethod, overrides.isEmpty {
            guard let asSent else { return .none }
            let others = guards(of: segments, selecting: asSent, method: method, host: host, as: [])
            return others.isEmpty ? .route(asSent) : .several(asSent, others: others)
        }

        let methods = Set([method] + ([method] + overrides.methods).map { $0.trimmed.uppercased() })
        let possible = overrides.mayNameAnyMethod ? namedMethods.union([Self.unnamedMethod]).subtracting(methods) : []
        let hosts = Set([host] + (servedHosts.isEmpty ? [] : overrides.hosts.map { Self.hostName($0.text) }))
        guard hosts.allSatisfy(isServed) else { return .ambiguous("a header names a host that no route serves") }
        let paths = ([path] + overrides.paths).flatMap(Self.withoutLeadingHost)
        let readings = taken.mixtures
        let size = overrides.paths.reduce(path.count) { $0 + $1.count }
        guard readings.count * size * (methods.count + possible.count) * hosts.count <= Self.maximumWork else {
            return .ambiguous("the path has too many readings to compare")
        }

        var others: [Route] = []
        let requests = methods.union(possible).flatMap { method in hosts.map { (method, $0) } }
        for reading in readings {
            for segments in paths.map(reading.segments) {
                for (method, host) in requests {
                    let other = first(method: method, host: host, segments: segments, as: reading)
                    if other !== asSent, !possible.contains(method), !Self.goAlike(asSent, other) {
                        return .ambiguous(
                            "as sent it selects \(asSent?.name ?? "no route"), read leniently \(other?.name ?? "no route")"
                        )
                    }
                    guard let other, other.forwarding.server == asSent?.forwarding.server else { continue }
                    for route in [other]
                        + guards(of: segments, selecting: other, method: method, host: host, as: reading)
                    where route !== asSent && !others.contains(where: { $0 === route }) {
                        others.append(route)
                    }
                }
            }
        }
        return asSent.map { others.isEmpty ? .route($0) : .several($0, others: others) } ?? .none
    }

    /// The routes of the handlers that a framework may run for a path by ignoring a part of it. A route that writes the
    /// path out, as `/robots.txt` does, is what the operator meant.
    private func guards(
        of segments: [ByteSlice], selecting selected: Route, method: String, host: String?,
        as reading: PathNormalization
    ) -> [Route] {
        guard !selected.path.endsInLiteral else { return [] }
        var found: [Route] = []
        func add(_ route: Route?) {
            guard let route, route !== selected, route.forwarding.server == selected.forwarding.server,
                !found.contains(where: { $0 === route })
            else { return }
            found.append(route)
        }
        for route in mounts(above: segments, on: host, as: reading) where route.applies(toMethod: method, host: host) {
            add(route)
        }
        for shorter in PathShortenings.all(of: segments) {
            for reading in [reading, reading.union(.dropTrailingSlash)] {
                let dropsSlash = reading.contains(.dropTrailingSlash) && shorter.last?.isEmpty == true
                let segments = Array(shorter.dropLast(dropsSlash ? 1 : 0))
                add(first(method: method, host: host, segments: segments, as: reading))
            }
        }
        return found
    }

    private func mounts(above segments: [ByteSlice], on host: String?, as reading: PathNormalization) -> [Route] {
        guard !mounted.isEmpty else { return [] }
        var offered: Set<Int> = []
        _ = mountedIndex.first(for: segments, on: host) {
            offered.insert($0)
            return false
        }
        return offered.sorted().compactMap {
            let route = mounted[$0]
            return route.path.matchesStart(of: segments, as: reading) ? route : nil
        }
    }

    private static func goAlike(_ first: Route?, _ second: Route?) -> Bool {
        guard let first, let second else { return false }
        return first.forwarding.goesAlike(second.forwarding)
    }

    /// A URL parser takes what follows two slashes for a host, and the rest for the path.
    private static func withoutLeadingHost(_ path: ByteSlice) -> [ByteSlice] {
        guard path.starts(with: "//".utf8) else { return [path] }
        let afterHost = path.drop { $0.is("/") }.drop { !$0.is("/") }
        return [path, afterHost.isEmpty ? path.prefix(1) : afterHost]
    }

    /// Whether any route's `methods` could make a difference to a request for this path.
    package func mayDependOnMethod(path: ByteSlice) -> Bool {
        guard !namedMethods.isEmpty else { return false }
        let segments = PathNormalization().segments(of: path)
        let isPlain = PathNormalization(affecting: path).union(normalizations).isEmpty
        guard isPlain, mounted.isEmpty, PathShortenings.all(of: segments).isEmpty else { return true }
        return methodIndex.first(for: segments) { _ in true } != nil
    }

    /// Whether some method has no route for the path as sent.
    package func lacksRouteForSomeMethod(host: ByteSlice, path: ByteSlice) -> Bool {
        let segments = PathNormalization().segments(of: path)
        return first(method: Self.unnamedMethod, host: Self.hostName(host.text), segments: segments, as: []) == nil
    }

    /// Where nothing is enforced, a path that cannot be read safely is observed like any other, by the route for `/**`.
    package func catchAllWhileObserving(method: String, host: ByteSlice, under relaxation: Relaxation?) -> Route? {
        let name = Self.hostName(host.text)
        guard isObserving(under: relaxation), isServed(name) else { return nil }
        return all.first { $0.path.text == "/**" && !$0.isPublic && $0.applies(toMethod: method, host: name) }
    }

    package func isObserving(under relaxation: Relaxation?) -> Bool {
        relaxation == .all ? isObservingWhenRelaxed : isObservingOnly
    }

    package var dependsOnHost: Bool { !servedHosts.isEmpty }

    private func isServed(_ host: String?) -> Bool { servedHosts.isEmpty || host.map(servedHosts.contains) == true }

    private func first(method: String, host: String?, segments: [ByteSlice], as reading: PathNormalization) -> Route? {
        let position = index.first(for: segments, on: host) {
            all[$0].matches(method: method, host: host, segments: segments, as: reading)
        }
        return position.map { all[$0] }
    }

    /// Without its port, its case or a final dot.
    package static func hostName(_ authority: String) -> String? {
        HostPort(authority, defaultPort: 0).map { $0.host.hasSuffix(".") ? String($0.host.dropLast()) : $0.host }
    }
}
