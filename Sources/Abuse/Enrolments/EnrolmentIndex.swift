import Gateway
import Net
import Primitives
import Store

/// Finds the installs that enrolled under a key or from a network.
///
/// The feed of enrolments is filed in batches into lists, one for each day and each 64th of the links. A search reads
/// its link's part of each day, and the end of the feed that has not been filed yet. An id is most of a
/// row, so it is kept once: a network's row only says which list has it.
package struct EnrolmentIndex {
    package struct Entry: Sendable {
        /// The `short` of its id.
        package let short: UInt64
        package let at: Timestamp
        /// Nil where `ids(of:)` must look for it.
        package let install: InstallID?
        fileprivate let shelf: UInt8

        fileprivate init(short: UInt64, at: Timestamp, install: InstallID?, shelf: UInt8 = 0) {
            (self.short, self.at, self.install, self.shelf) = (short, at, install, shelf)
        }
    }

    /// One list, and what marks a link's rows in it. A row is that mark, the time of day and the install.
    private struct Place {
        let list: String
        let mark: Bytes
        /// Otherwise a row ends with the id's start and its shelf.
        var hasWholeIDs: Bool = true

        var idStart: Int { mark.count + 4 }
        var rowSize: Int { idStart + (hasWholeIDs ? InstallID.size : 9) }

        /// Which of a day's lists has the id: one of the 64 by key, or of 64 more for installs without one.
        static func shelf(of install: InstallID, key: UInt64) -> UInt8 {
            UInt8(key == 0 ? 64 + install.short % 64 : key % 64)
        }

        init(shelf: UInt8, day: Int, key: UInt64 = 0) {
            list = StoreKey.enrolled(by: shelf < 64 ? "key" : "id", day: day, part: Int(shelf % 64))
            mark = Bytes(bigEndian: key >> 32, count: shelf < 64 ? 4 : 0)
        }

        init(key: UInt64, day: Int) { self.init(shelf: UInt8(key % 64), day: day, key: key) }

        /// The part follows from the tag, so that an install's record leads to it.
        init(tag: UInt64, day: Int, network: Network? = nil) {
            list = StoreKey.enrolled(by: "network", day: day, part: Int(tag % 64))
            mark = Bytes(bigEndian: network?.id ?? 0, count: 6)
            hasWholeIDs = false
        }

        func rowStarts(in item: Bytes) -> StrideThrough<Int> {
            stride(from: 0, through: item.count - rowSize, by: rowSize)
        }
        func short(ofRowAt start: Int, in item: Bytes) -> UInt64 {
            item[start + idStart..<start + idStart + 8].bigEndianValue
        }

        func row(of install: InstallID, in item: Bytes) -> Range<Int>? {
            rowStarts(in: item).first { short(ofRowAt: $0, in: item) == install.short }.map { $0..<$0 + rowSize }
        }
    }

    private struct Progress {
        var position: Int = 0
        /// The first enrolment that was ever filed.
        var began: Timestamp?

        /// Another replica is at work until then.
        var leasedUntil: Timestamp = .distantPast

        init(_ stored: Bytes?) {
            guard let json = stored.flatMap({ try? JSON(parsing: $0) }) else { return }
            position = json["position"].looseInt ?? 0
            began = json["began"].int.map(Timestamp.init(milliseconds:))

            leasedUntil = Timestamp(milliseconds: json["lease"].int ?? 0)
        }

        var bytes: Bytes {
            JSON.of([
                "position": String(position), "began": began?.milliseconds,
                "lease": leasedUntil.milliseconds,
            ]).encoded
        }
    }

    /// Fewer wait for a day, since every batch costs a row in each list.
    static let batch: Int = 4000
    /// In a row's time of day.
    private static let ipv6Bit: UInt64 = 1 << 31

    private let store: any Store
    private let loop: EventLoop
    private let retention: TimeSpan
    private let now: Timestamp

    /// Keys are kept for `retention`.
    package init(in store: any Store, retention: TimeSpan, on loop: EventLoop, at now: Timestamp) {
        self.store = store
        self.retention = retention
        self.loop = loop
        self.now = now
    }

    // MARK: Filing

    /// Files a batch if one is due. A batch that fails half way is filed again, and searches pass over the repeats.
    func file() async throws {
        let stored = try await store.value(StoreKey.filing)
        var progress = Progress(stored)
        guard progress.leasedUntil <= now || progress.leasedUntil - now > .minutes(5) else { return }
        let (entries, end) = try await unfiled(after: progress.position, limit: 5 * Self.batch)
        guard let first = entries.first, entries.count >= Self.batch || now - first.at >= .days(1) else { return }
        progress.leasedUntil = now + .minutes(1)
        let leased = progress.bytes
        guard try await store.compareAndSwap(StoreKey.filing, from: stored, to: leased, ttl: .forever) else { return }
        try await write(entries)
        (progress.position, progress.leasedUntil) = (end, .distantPast)
        progress.began = progress.began ?? first.at
        _ = try await store.compareAndSwap(StoreKey.filing, from: leased, to: progress.bytes, ttl: .forever)
    }

    private func write(_ entries: [Enrolled]) async throws {
        var lists: [String: (rows: Bytes, lifetime: TimeSpan)] = [:]
        for (day, entries) in Dictionary(grouping: entries, by: \.at.day) {
            let secret = try await NetworkKeys.stored(ofDay: day, in: store, at: now)
            let ofNetworks = NetworkKeys.lifetime(ofDay: day, at: now)
            for entry in entries {
                let (time, id) = (UInt64((entry.at - Timestamp(day: day)).milliseconds), entry.install.bytes)
                let shelf = Place.shelf(of: entry.install, key: entry.key)
                func add(_ tail: Bytes, at place: Place, flag: UInt64 = 0, for lifetime: TimeSpan) {
                    lists[place.list, default: ([], lifetime)].rows +=
                        place.mark + Bytes(bigEndian: time | flag, count: 4) + tail
                }
                let home = Place(shelf: shelf, day: day, key: entry.key)
                if entry.key != 0 { add(id, at: home, for: max(retention, ofNetworks)) }
                guard let network = entry.network, let secret else { continue }
                if entry.key == 0 { add(id, at: home, for: ofNetworks) }
                add(
                    Bytes(id[..<8]) + [shelf],
                    at: Place(tag: NetworkKeys.tag(of: network, under: secret), day: day, network: network),
                    flag: network.isIPv6 ? Self.ipv6Bit : 0, for: ofNetworks)
            }
        }
        _ = try await loop.map(Array(lists)) { [store] in
            try await store.append([$0.value.rows], to: $0.key, ListOptions(ttl: $0.value.lifetime))
        }
    }

    private func unfiled(after start: Int, limit: Int = .max) async throws -> (entries: [Enrolled], end: Int) {
        var entries: [Enrolled] = []
        var position = start
        while true {
            let page = try await store.exchange([], with: .enrolments, after: position)
            position = page.items.last?.position ?? page.start
            for item in page.items {
                switch EnrolmentEvent(decoding: item.bytes) {
                case .enrolled(let entry, _): entries.append(entry)
                case .deleted(let install): entries.removeAll { $0.install == install }
                case nil: break
                }
            }
            if page.isLast || entries.count >= limit { return (entries, position) }
        }
    }

    // MARK: Searching

    /// The installs of a key or a network, oldest first, and from when on the index has them all.
    package func installs(of link: Link, since: Timestamp = .distantPast) async throws -> (
        entries: [Entry], completeFrom: Timestamp
    ) {
        let progress = Progress(try await store.value(StoreKey.filing))
        let tail = try await unfiled(after: progress.position).entries
        let began = progress.began ?? tail.first?.at ?? now
        let network = link.network
        let kept = network == nil ? now - retention : Timestamp(day: now.day + 1 - NetworkKeys.days)
        let days = progress.began == nil ? [] : Array(min(max(began, kept, since).day, now.day)...now.day)
        let filed = try await loop.map(days) { day -> [Entry] in
            guard let network else { return try await rows(at: Place(key: link.number, day: day), day: day) }
            guard let secret = try await NetworkKeys.stored(ofDay: day, in: store, at: now) else { return [] }
            let place = Place(tag: NetworkKeys.tag(of: network, under: secret), day: day, network: network)
            return try await rows(at: place, day: day, flag: network.isIPv6 ? Self.ipv6Bit : 0)
        }
        let latest = tail.filter { ($0.key == link.number || $0.network?.id == link.number) && $0.at >= kept }
        var seen: Set<UInt64> = []
        let all = filed.joined() + latest.map { Entry(short: $0.install.short, at: $0.at, install: $0.install) }
        return (all.filter { seen.insert($0.short).inserted && $0.at >= since }, max(began, kept))
    }

    private func rows(at place: Place, day: Int, flag: UInt64 = 0) async throws -> [Entry] {
        var found: [Entry] = []
        for item in try await store.items(of: place.list) {
            for start in place.rowStarts(in: item)
            where item[start + place.mark.count - 1] == place.mark.last && item[start...].starts(with: place.mark) {
                var reader = ByteReader(item[(start + place.mark.count)...])
                let time = try reader.number(size: 4)
                guard time & Self.ipv6Bit == flag else { continue }
                let at = Timestamp(day: day) + .milliseconds(Int(time & ~Self.ipv6Bit))
                let install = place.hasWholeIDs ? try InstallID(from: &reader) : nil
                let short = try install?.short ?? reader.number(size: 8)
                found.append(Entry(short: short, at: at, install: install, shelf: item[start + place.rowSize - 1]))
            }
        }
        return found
    }

    /// The whole ids of a page of entries, by their `short`.
    package func ids(of entries: [Entry]) async throws -> [UInt64: InstallID] {
        var found: [UInt64: InstallID] = [:]
        var wanted: [String: (place: Place, shorts: Set<UInt64>)] = [:]
        for entry in entries {
            found[entry.short] = entry.install
            guard entry.install == nil else { continue }
            let place = Place(shelf: entry.shelf, day: entry.at.day)
            wanted[place.list, default: (place, [])].shorts.insert(entry.short)
        }
        for (place, shorts) in wanted.values {
            // A page has the newest, so most of a long list need not be looked at.
            for item in try await store.items(of: place.list).reversed() {
                guard shorts.contains(where: { found[$0] == nil }) else { break }
                for start in place.rowStarts(in: item) where shorts.contains(place.short(ofRowAt: start, in: item)) {
                    var reader = ByteReader(item[(start + place.idStart)...])
                    let install = try InstallID(from: &reader)
                    found[install.short] = install
                }
            }
        }
        return found
    }

    /// Where the install enrolled, while that is kept.
    package func network(of install: Install) async throws -> Network? {
        guard let id = InstallID(install.id), let place = networkPlace(of: install) else { return nil }
        for item in try await store.items(of: place.list) {
            guard let row = place.row(of: id, in: item) else { continue }
            let isIPv6 = item[row].dropFirst(6).prefix(4).bigEndianValue & Self.ipv6Bit != 0
            return Network(id: item[row].prefix(6).bigEndianValue | (isIPv6 ? 1 << 48 : 0))
        }
        let position = Progress(try await store.value(StoreKey.filing)).position
        return try await unfiled(after: position).entries.first { $0.install == id }?.network
    }

    /// Takes a deleted install out of what has been filed.
    func remove(_ install: Install) async throws {
        guard let id = InstallID(install.id) else { return }
        let key = install.attestationKey.map { Link.attestationKey($0).number } ?? 0
        let home = Place(shelf: Place.shelf(of: id, key: key), day: install.provenance.enrolledAt.day)
        for place in [networkPlace(of: install), home].compactMap({ $0 }) {
            for item in try await store.items(of: place.list) {
                guard let row = place.row(of: id, in: item) else { continue }
                try await store.replace(
                    item, with: Bytes(item[..<row.lowerBound] + item[row.upperBound...]), in: place.list)
            }
        }
    }

    private func networkPlace(of install: Install) -> Place? {
        let (tag, day) = (install.provenance.networkTag, install.provenance.enrolledAt.day)
        return tag != 0 && NetworkKeys.lifetime(ofDay: day, at: now) > .zero ? Place(tag: tag, day: day) : nil
    }
}
