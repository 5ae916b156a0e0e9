import Primitives

extension RouteTable {
    /// An earlier route that takes requests from this one, if together the earlier ones take them all.
    /// With `methods`, only requests with those count.
    func shadow(of position: Int, for methods: Set<String>? = nil) -> Route? {
        let route = all[position]
        let segments = PathNormalization.all.segments(of: route.path.text.slice)
        var first: Route?
        func isTaken(_ method: String?, on host: String?) -> Bool {
            let found = index.first(for: segments, on: host) {
                $0 >= position || all[$0].applies(toMethod: method, host: host) && all[$0].path.covers(route.path)
            }
            guard let found, found < position else { return false }
            if first.map({ all[found].position < $0.position }) ?? true { first = all[found] }
            return true
        }
        let methods: [String?] = (methods ?? route.methods).map(Array.init) ?? [nil]
        let hosts = route.hosts ?? servedHosts
        let isShadowed = methods.allSatisfy { method in
            route.hosts == nil && hosts.isEmpty
                ? isTaken(method, on: nil) : hosts.allSatisfy { isTaken(method, on: $0) }
        }
        return isShadowed ? first : nil
    }
}
