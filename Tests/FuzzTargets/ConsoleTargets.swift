import Gateway
import Operations
import Telemetry

extension FuzzTarget {
    static var stats: FuzzTarget {
        var route = RouteStats()
        for (series, members) in [
            (Series(.installs, isRefused: false), 3), (Series(.tier, "low", isRefused: true), 40),
            (ClientSeries(.model, "Pixel 8").series(.all), 2), (ClientSeries(.model, "Pixel 9").series(.refused), 1),
        ] {
            var tally = Tally(of: series)
            tally.requests = 1000
            tally.sketch = HyperLogLog(precision: 5)
            for member in 0..<members { tally.sketch.insert(.init(hashing: String(member))) }
            route.tallies[series] = tally
        }
        route.trend[29_000_000] = RouteStats.Point()
        var seed = Stats()
        seed.routes["/orders"] = route
        return FuzzTarget(name: "figures", seeds: [seed.encoded]) { bytes in
            guard var stats = try? Stats(decoding: bytes[...]) else { return false }
            try require((try? Stats(decoding: stats.encoded[...])) == stats, "figures change as they are stored")
            stats.merge(seed)
            var clients = stats
            clients.fitClients()
            for var route in clients.routes.values { route.foldRareDevices(beyond: 1) }
            stats.fit()
            try require(
                stats.routes.values.flatMap(\.tallies.values).allSatisfy { $0.clients >= 0 }, "a count is negative")
            return true
        }
    }

    static var installIDs: FuzzTarget {
        let (first, second) = ("first".sha256, "second".sha256)
        let seeds = [
            "Title\n\nid;user\n\(first.base64);ann\r\n\(second.hex);bo",
            "[\"\(first.base64URL)\", \"\(second.base64URL)\"]",
            "install_id,ban,reported_by\n\(first.hex),yes,\"a\n\(second.hex)\"\n\nSpare:\n# a",
            "{\"by\": \"\(first.hex)\", \"installs\": [{\"install\": {\"id\": \"\(second.hex)\"}}]}",
            "- \(first.hex) # a",
        ]
        return FuzzTarget(name: "install-ids", seeds: seeds.map(\.bytes)) { bytes in
            _ = try? InstallIDList(text: bytes, column: "2")
            guard let list = try? InstallIDList(text: bytes) else { return false }
            let again = try? InstallIDList(text: list.ids.joined(separator: "\n").bytes)
            try require(again?.ids == list.ids, "ids read otherwise again")
            return !list.ids.isEmpty
        }
    }
}
