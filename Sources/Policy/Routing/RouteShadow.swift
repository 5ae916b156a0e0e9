import Primitives

extension RouteTable {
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
        let hosts: [String?] = route.hosts.map(Array.init) ?? (servedHosts.isEmpty ? [nil] : Array(servedHosts))
        let takers = methods.flatMap { method in
            hosts.map { host in wider.first { $0.applies(toMethod: method, host: host) } }
        }
        return takers.contains { $0 == nil } ? nil : takers.compactMap { $0 }.min { $0.position < $1.position }
    }
}
