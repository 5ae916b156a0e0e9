import CHiredis
import Primitives

/// A reply from Redis.
enum RedisReply: Equatable, Sendable {
    case null
    case integer(Int)
    case string(Bytes)
    case error(String)
    case array([RedisReply])

    var bytes: Bytes? { if case .string(let bytes) = self { bytes } else { nil } }
    var text: String? { bytes?.text }
    var int: Int? { if case .integer(let value) = self { value } else { text.flatMap { Int($0) } } }
    var items: [RedisReply] { if case .array(let items) = self { items } else { [] } }

    subscript(index: Int) -> RedisReply { items.indices.contains(index) ? items[index] : .null }

    /// From a list in which each name is followed by its value.
    func field(_ name: String) -> String? {
        stride(from: 0, to: items.count, by: 2).first { self[$0].text == name }.flatMap { self[$0 + 1].text }
    }

    /// What no working Redis answers is no ground for a verdict.
    var unexpected: StoreUnavailable { StoreUnavailable("Redis gave an answer of the wrong kind or out of range") }

    func number(in range: ClosedRange<Int>) throws -> Int {
        guard let int, range.contains(int) else { throw unexpected }
        return int
    }

    func flag() throws -> Bool { try number(in: 0...1) == 1 }

    func stringOrNull() throws -> Bytes? {
        guard bytes != nil || self == .null else { throw unexpected }
        return bytes
    }

    /// A host and a port, as Sentinel and Cluster give them. A node that does not know its own address gives none.
    func endpoint(defaultHost: String) throws -> HostPort {
        HostPort(
            host: self[0].text.flatMap { $0.isEmpty ? nil : $0 } ?? defaultHost, port: try self[1].number(in: 0...65535)
        )
    }

    /// The reply, unless it is an error.
    func checked() throws -> RedisReply {
        guard case .error(let message) = self else { return self }
        // Clients can fill a store, so a full one is no outage that a route may excuse.
        guard !message.contains("OOM command not allowed") else {
            throw StoreUnavailable("Redis is full; raise its maxmemory", isOverload: true)
        }
        let isAccess = ["NOAUTH", "WRONGPASS", "NOPERM", "ERR AUTH", "ERR DB index"].contains(where: message.hasPrefix)
        throw StoreUnavailable(
            "Redis answered \(message.clipped())" + (isAccess ? "; check the store's user, password and database" : ""),
            isMisconfigured: !isPassingError)
    }

    /// An error that ends by itself, or with a failover.
    var isPassingError: Bool {
        guard case .error(let message) = self else { return false }
        return [
            "LOADING", "BUSY", "CLUSTERDOWN", "MASTERDOWN", "TRYAGAIN", "READONLY", "MOVED", "ASK", "NOREPLICAS",
            "MISCONF", "ERR max number",
        ].contains(where: message.hasPrefix)
    }
}

/// A command in Redis's wire form: an array of strings. hiredis's `redisFormatCommandArgv` formats each length with
/// `sprintf`, and takes over twice as long for the command that every proof sends.
struct RedisCommand {
    private var body: Bytes = []
    private var count: Int = 0

    init(_ words: String...) {
        body.reserveCapacity(128)
        for word in words { add(word) }
    }

    mutating func add(_ word: String) {
        begin(length: word.utf8.count)
        body.add(text: word)
        body.endLine()
    }

    /// `SET key 1 NX PX ttl`. Every proof sends it, so its fixed words are written whole.
    init(settingIfAbsent key: String, ttl: String) {
        body.reserveCapacity(128)
        body.add("$3\r\nSET\r\n")
        add(key)
        body.add("$1\r\n1\r\n$2\r\nNX\r\n$2\r\nPX\r\n")
        add(ttl)
        count += 4
    }

    mutating func add(_ bytes: Bytes) {
        begin(length: bytes.count)
        body += bytes
        body.endLine()
    }

    private mutating func begin(length: Int) {
        count += 1
        body.append(UInt8(ascii: "$"))
        body.add(decimal: length)
        body.endLine()
    }

    func write(into out: OutputBuffer) {
        out.add("*")
        out.add(decimal: count)
        out.endLine()
        body.withSpan { out.add($0) }
    }
}

/// hiredis's reader, fed from our own connection so that TLS works with every version of it.
final class ReplyReader {
    private static let maximumItems: Int = 1 << 20
    private static let maximumSize: Int = 256 << 20

    private let reader: UnsafeMutablePointer<redisReader>? = redisReaderCreate()
    /// How much has arrived since the last whole reply.
    private var unfinished: Int = 0

    /// hiredis's own, but for arrays: it allocates for any length that is announced.
    nonisolated(unsafe) private static let boundedFunctions: UnsafeMutablePointer<redisReplyObjectFunctions> = {
        let table = UnsafeMutablePointer<redisReplyObjectFunctions>.allocate(capacity: 1)
        table.initialize(to: standardFunctions)
        table.pointee.createArray = { task, count in
            count <= ReplyReader.maximumItems ? ReplyReader.standardFunctions.createArray(task, count) : nil
        }
        return table
    }()

    private static let standardFunctions: redisReplyObjectFunctions = {
        let reader = redisReaderCreate()
        defer { redisReaderFree(reader) }
        return reader?.pointee.fn.pointee ?? redisReplyObjectFunctions()
    }()

    init() { reader?.pointee.fn = Self.boundedFunctions }

    deinit { redisReaderFree(reader) }

    func feed(_ bytes: ByteSlice) {
        unfinished += bytes.count
        _ = bytes.withUnsafeBytes {
            redisReaderFeed(reader, $0.baseAddress?.assumingMemoryBound(to: CChar.self), $0.count)
        }
    }

    /// The next whole reply, if one has arrived.
    func next() throws -> RedisReply? {
        var object: UnsafeMutableRawPointer?
        guard redisReaderGetReply(reader, &object) == REDIS_OK else {
            throw Malformed(
                "the server does not speak Redis's protocol; check the port, and redis:// against rediss://")
        }
        defer { freeReplyObject(object) }
        if object != nil { unfinished = 0 }
        guard unfinished <= Self.maximumSize else { throw Malformed("an answer is too long") }
        return object.map { Self.convert($0.assumingMemoryBound(to: redisReply.self).pointee) }
    }

    private static func convert(_ reply: redisReply) -> RedisReply {
        let text = UnsafeRawBufferPointer(start: reply.str, count: reply.str == nil ? 0 : reply.len)
        switch reply.type {
        case REDIS_REPLY_INTEGER: return .integer(Int(reply.integer))
        case REDIS_REPLY_STRING, REDIS_REPLY_STATUS: return .string(Bytes(text))
        case REDIS_REPLY_ERROR: return .error(Bytes(text).text)
        case REDIS_REPLY_ARRAY:
            return .array((0..<reply.elements).map { reply.element[$0].map { convert($0.pointee) } ?? .null })
        default: return .null
        }
    }
}

/// The answer to `INFO`.
struct RedisInfo {
    private let text: Bytes

    init(_ reply: RedisReply) throws { text = try reply.checked().bytes ?? [] }

    subscript(name: String) -> String {
        let label = (name + ":").bytes
        var rest = text[...]
        while let feed = rest.indexOf(10) {
            if rest.starts(with: label) { return rest[..<feed].dropFirst(label.count).dropLast().text }
            rest = rest[(feed + 1)...]
        }
        return ""
    }

    var mayEvict: Bool { self["maxmemory"] != "0" && !["noeviction", ""].contains(self["maxmemory_policy"]) }
    var replicaCount: Int { min(max(Int(self["connected_slaves"]) ?? 0, 0), 1000) }

    /// How far each replica has got, leaving out those that are still loading or have been silent for five seconds.
    var replicaOffsets: [Int] {
        (0..<replicaCount).compactMap { index in
            let pairs = self["slave\(index)"].pieces(",").compactMap { $0.cut(at: "=") }
            let fields = Dictionary(pairs) { first, _ in first }
            guard fields["state"] == "online", Int(fields["lag"] ?? "") ?? 0 <= 5 else { return nil }
            return Int(fields["offset"] ?? "")
        }
    }

    /// How the node could lose what it holds, each with its cure.
    var risks: [String] {
        var found: [String] = []
        if mayEvict { found.append("may evict keys (\(self["maxmemory_policy"])); set maxmemory-policy noeviction") }
        if self["aof_enabled"] != "1", replicaCount == 0 {
            found.append("has neither an append-only file nor a replica; set appendonly yes")
        }
        return found
    }
}
