import Primitives

/// Refuses the installs that enrolled under a key or from a network after some time.
package struct Block: Equatable, Sendable {
    /// The same link and start always give the same, so that repeating a block changes it and adds no second one.
    package let number: UInt64
    package let link: Link
    /// Nil for all that can be known.
    package let since: Timestamp?
    /// Nil until it is lifted.
    package var until: Timestamp?
    package var changedAt: Timestamp
    package var author: String
    /// What stands for the link in installs' records: a network's tag of each day, or a key's certificates.
    var aliases: Set<UInt64> = []

    package init(_ link: Link, since: Timestamp?, until: Timestamp?, by author: String, at now: Timestamp) {
        number = (link.bytes + Bytes(since ?? .distantPast)).sha256.prefix(6).bigEndianValue
        self.link = link
        self.since = since
        self.until = until
        self.author = author
        changedAt = now
    }

    package var id: String { number.asID }
    package var knowsEarlierInstalls: Bool { !aliases.isEmpty }

    package func isInForce(at now: Timestamp) -> Bool { until.map { now < $0 } ?? true }

    package func covers(enrolmentAt time: Timestamp) -> Bool { since.map { $0 <= time } ?? true }

    /// As the admin API gives it.
    package var json: JSON {
        .of([
            "id": id, "kind": link.kind, "value": link.value, "since": since, "until": until, "created_at": changedAt,
            "actor": author,
        ])
    }

    /// As it is stored and exported.
    package var document: JSON {
        .of([
            "value": link.value, "since": since?.milliseconds, "until": until?.milliseconds,
            "at": changedAt.milliseconds, "actor": author,
            "aliases": aliases.sorted().flatMap { Bytes(bigEndian: $0, count: 8) }.base64URL,
        ])
    }

    package init?(document: JSON) {
        func time(_ name: String) -> Timestamp? { document[name].int.map(Timestamp.init(milliseconds:)) }
        guard let link = document["value"].string.flatMap(Link.init(shared:)), let at = time("at"),
            let packed = document["aliases"].string?.base64Decoded, packed.count % 8 == 0, packed.count <= 8000
        else { return nil }
        self.init(link, since: time("since"), until: time("until"), by: document["actor"].string ?? "", at: at)
        aliases = Set(stride(from: 0, to: packed.count, by: 8).map { packed[$0..<$0 + 8].bigEndianValue })
    }
}

/// Blocks, as requests look them up.
struct BlockSet: Sendable {
    private var byLink: [UInt64: [Block]] = [:]
    private var linkOfAlias: [UInt64: UInt64] = [:]

    init(_ blocks: some Sequence<Block>) {
        for var block in blocks {
            for alias in block.aliases { linkOfAlias[alias] = block.link.number }
            block.aliases = []
            byLink[block.link.number, default: []].append(block)
        }
    }

    /// `name` is a link's number or one of its aliases.
    func block(on name: UInt64, enrolledAt time: Timestamp, at now: Timestamp) -> Block? {
        guard name != 0, !byLink.isEmpty else { return nil }
        return byLink[linkOfAlias[name] ?? name]?.first { $0.isInForce(at: now) && $0.covers(enrolmentAt: time) }
    }

    func knows(alias: UInt64) -> Bool { linkOfAlias[alias] != nil }
}
