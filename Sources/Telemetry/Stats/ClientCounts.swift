import Policy

/// The requests of each client in one cell of the collector. A client's phone is looked at only as the cell is emptied.
struct ClientCounts {
    private struct Client {
        var requests: Int = 0
        let device: DeviceLabel?
    }

    private var clients: [HyperLogLog.Member: Client] = [:]

    var members: some Sequence<HyperLogLog.Member> { clients.keys }

    mutating func count(_ client: CountedClient) {
        clients[client.member, default: Client(device: client.device)].requests += 1
    }

    /// The clients by model and by system.
    func byDevice(on platform: String) -> [(row: ClientSeries, tally: Tally)] {
        grouped(.model, by: \.model) { $0 } + grouped(.osVersion, by: \.osVersion) { platform + " " + $0 }
    }

    /// All the clients as one row.
    func whole(as row: ClientSeries) -> (row: ClientSeries, tally: Tally) {
        var tally = Tally(of: row.series(.all))
        for (member, client) in clients { tally.add(member, requests: client.requests) }
        return (row, tally)
    }

    private func grouped(_ dimension: Series.Dimension, by name: (DeviceLabel) -> String?, spelled: (String) -> String)
        -> [(row: ClientSeries, tally: Tally)]
    {
        let unknown = ClientSeries(dimension, "")
        let empty = Tally(of: unknown.series(.all))
        var rows: [ClientSeries: Tally] = [:]
        for (member, client) in clients {
            let row = client.device.flatMap { device in
                name(device).map { ClientSeries(dimension, $0, trust: device.trust) }
            }
            rows[row ?? unknown, default: empty].add(member, requests: client.requests)
        }
        return rows.map { row, tally in
            (ClientSeries(dimension, row == unknown ? DeviceLabel.unknown : spelled(row.name), trust: row.trust), tally)
        }
    }
}

extension Tally {
    fileprivate mutating func add(_ member: HyperLogLog.Member, requests count: Int) {
        requests += count
        sketch.insert(member)
    }
}
