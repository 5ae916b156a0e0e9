import Primitives

/// Each allowance is a row with the time, in microseconds, at which it is whole again. The row expires then.
extension SQLiteStore {
    package func draw(_ draws: [RateDraw]) async throws -> [TimeSpan]? {
        try await perform(.write) { db, now in try db.draw(draws, at: now) }
    }

    package func refund(_ draws: [RateDraw]) async throws {
        try await perform(.write) { db, now in
            for draw in draws {
                guard let wholeAt = try db.entry(draw.row, at: now)?.value.slice.decimal else { continue }
                if wholeAt - draw.cost > now.milliseconds * 1000 {
                    try db.put(draw, wholeAt: wholeAt - draw.cost)
                } else {
                    try db.change("DELETE FROM entries WHERE name = ?", draw.row)
                }
            }
        }
    }
}

extension RateDraw {
    /// What the rows of its name's members start with.
    fileprivate var members: String { "r:" + name + ":" }
    fileprivate var row: String { member.map { members + $0 } ?? "r:" + name }
}

extension Database {
    func draw(_ draws: [RateDraw], at now: Timestamp) throws -> [TimeSpan]? {
        let present = now.milliseconds * 1000
        let stored = try draws.map { try entry($0.row, at: now)?.value.slice.decimal }
        let wholeAt = zip(draws, stored).map { draw, stored -> Int in
            // Only a clock that has gone back leaves a time so far ahead, and it would refuse everyone until then.
            let latest = present + (draw.period + draw.reserved + ClockWatch.tolerance).milliseconds * 1000
            return max(stored.flatMap { $0 > latest ? nil : $0 } ?? 0, present) + draw.cost
        }
        let waits = zip(draws, wholeAt).map { max(0, $1 - $0.period.milliseconds * 1000 - present) }
        if let waits = waits.asWaits { return waits }
        for (index, draw) in draws.enumerated() {
            if draw.member != nil, stored[index] == nil { try makeRoom(among: draw.members) }
            try put(draw, wholeAt: wholeAt[index])
        }
        return nil
    }

    fileprivate func put(_ draw: RateDraw, wholeAt: Int) throws {
        try put(draw.row, String(wholeAt).bytes, until: Timestamp(milliseconds: wholeAt / 1000) + .seconds(1))
    }

    fileprivate func makeRoom(among prefix: String) throws {
        // Names are ASCII, so DEL sorts after all of them. The `+` keeps the index of expiries out of it.
        try change(
            """
            DELETE FROM entries WHERE name IN
            (SELECT name FROM entries WHERE name > ? AND name < ? ORDER BY +expires DESC LIMIT -1 OFFSET ?)
            """, prefix, prefix + "\u{7f}", RateDraw.maximumMembers - 1)
    }
}
