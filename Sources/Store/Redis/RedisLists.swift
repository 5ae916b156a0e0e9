import Primitives

extension RedisStore {
    private func listKey(_ name: String) -> String { prefix + "l:" + name }

    package func append(_ items: [Bytes], to list: String, _ terms: ListOptions) async throws -> Int {
        let key = listKey(list)
        let arguments = [terms.ttl.argument, String(terms.capacity), terms.isDurable ? "1" : "0"].map(\.bytes) + items
        return try await client.run(on: key) { RedisScript.append.command(key, arguments, loading: $1) }.reply
            .number(in: 1...Int.max)
    }

    package func items(of list: String, last count: Int, skipping skipped: Int) async throws -> [Bytes] {
        let reply = try await client.read("LRANGE", on: listKey(list), String(-skipped - count), String(-skipped - 1))
        guard case .array(let items) = reply else { throw reply.unexpected }
        return items.compactMap(\.bytes)
    }

    package func replaceFirst(_ count: Int, of list: String, startingWith first: Bytes, with item: Bytes) async throws
        -> Bool
    {
        try await client.run(.replaceFirst, on: listKey(list), String(count), first.sha1.hex, item).flag()
    }

    package func replace(_ old: Bytes, with new: Bytes, in list: String) async throws {
        _ = try await client.run(.replaceItem, on: listKey(list), old, new).flag()
    }
}
