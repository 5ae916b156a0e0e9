import Gateway

extension FuzzTarget {
    static var figures: FuzzTarget {
        var route = RouteFigures()
        for (series, members) in [
            (Series(.installs, isRefused: false), 3), (Series(.tier, "low", isRefused: true), 40),
        ] {
            var tally = Tally(of: series)
            tally.requests = 1000
            tally.sketch = HyperLogLog(precision: 5)
            for member in 0..<members { tally.sketch.insert(.init(hashing: String(member))) }
            route.tallies[series] = tally
        }
        route.trend[29_000_000] = RouteFigures.Point()
        var seed = Figures()
        seed.routes["/orders"] = route
        return FuzzTarget(name: "figures", seeds: [seed.encoded]) { bytes in
            guard var figures = try? Figures(decoding: bytes[...]) else { return false }
            try require((try? Figures(decoding: figures.encoded[...])) == figures, "figures change as they are stored")
            figures.merge(seed)
            figures.fit()
            try require(
                figures.routes.values.flatMap(\.tallies.values).allSatisfy { $0.clients >= 0 }, "a count is negative")
            return true
        }
    }

    static var installIDs: FuzzTarget {
        let (first, second) = ("first".sha256, "second".sha256)
        let seeds = [
            "Title\n\nid;user\n\(first.base64);ann\r\n\(second.hex);bo",
            "[\"\(first.base64URL)\", \"\(second.base64URL)\"]",
        ]
        return FuzzTarget(name: "install-ids", seeds: seeds.map(\.bytes)) { bytes in
            let list = InstallIDList(text: bytes)
            try require(
                InstallIDList(text: list.ids.joined(separator: "\n").bytes).ids == list.ids, "ids read otherwise again")
            return !list.ids.isEmpty
        }
    }
}
