import TestSupport
import Testing

@testable import Policy

struct RouteIndexTests {
    private func route(_ path: String, hosts: Set<String>? = nil) throws -> Route {
        Route(
            name: path, position: .nowhere, path: try PathPattern(path), methods: nil, hosts: hosts,
            requirements: Route.Requirements(), forwarding: Route.Forwarding())
    }

    @Test(arguments: 0..<20 as Range<UInt64>) func itFindsWhatTryingEachRouteInOrderFinds(seed: UInt64) throws {
        var random = Seeded(seed)
        let words = ["a", "a", "b", "A", "", "%61", "a;x", "a%2Fb", "*", "*", "**"]
        // Some tables are deeper than the index.
        let prefix = seed.isMultiple(of: 4) ? String(repeating: "/a", count: 14) : ""
        func path() -> String {
            prefix
                + (0..<Int.random(in: 1...4, using: &random)).map { _ in "/" + words.randomElement(using: &random)! }
                .joined()
        }
        let routes = try (0..<12).map { _ in
            try route(path(), hosts: [nil, nil, ["x"], ["x", "y"]].randomElement(using: &random)!)
        }
        let index = RouteIndex(routes)
        var found = 0
        for _ in 0..<300 {
            let reading = PathNormalization(
                rawValue: Bool.random(using: &random) ? 0 : .random(in: 0...127, using: &random))
            let target = path()
            let segments = reading.segments(of: target.slice)
            let host = ["x", "y", "z"].randomElement(using: &random)
            // Stands for a route that is for another method.
            let passedOver = Int.random(in: routes.indices, using: &random)
            let accepts = { (position: Int) in
                position != passedOver && routes[position].path.matches(segments, as: reading)
            }
            let expected = routes.indices.first { accepts($0) && routes[$0].applies(toMethod: nil, host: host) }
            let position = index.first(for: segments, on: host, where: accepts)
            #expect(position == expected, "\(target) as \(reading.rawValue)")
            if position != nil { found += 1 }
        }
        #expect(found > 0)
    }

    @Test func theLastOfManyHostsIsComparedWithNoOther() throws {
        let index = RouteIndex(try (0..<2000).map { try route("/**", hosts: ["shop\($0)"]) })
        var offered: [Int] = []
        _ = index.first(for: PathNormalization().segments(of: "/a".slice), on: "shop1999") {
            offered.append($0)
            return false
        }
        #expect(offered == [1999])
    }

    @Test func theLastOfManyRoutesIsComparedWithNoOther() throws {
        let index = RouteIndex(try (0..<2000).map { try route("/api/*/thing\($0)/**") })
        var offered: [Int] = []
        _ = index.first(for: PathNormalization().segments(of: "/api/v1/thing1999/a".slice)) {
            offered.append($0)
            return false
        }
        #expect(offered == [1999])
    }
}
