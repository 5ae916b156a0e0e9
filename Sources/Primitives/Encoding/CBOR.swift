/// The part of CBOR that authenticators write: definite lengths only.
package indirect enum CBOR: Equatable, Sendable {
    case integer(Int)
    case bytes(Bytes)
    case text(String)
    case array([CBOR])
    case map([Entry])
    /// A boolean, null, float or out-of-range number: carried over, never relied on.
    case other

    package struct Entry: Equatable, Sendable {
        package let key: CBOR
        package let value: CBOR

        package init(_ key: CBOR, _ value: CBOR) {
            self.key = key
            self.value = value
        }
    }

    /// Real attestations nest three deep and hold about twenty items.
    package static let maximumDepth: Int = 8
    package static let maximumItems: Int = 256

    /// Reads one item that fills all of `bytes`.
    package init(decoding bytes: some ByteSource) throws {
        var reader = ByteReader(bytes)
        try self.init(from: &reader)
        guard reader.rest.isEmpty else { throw Malformed("bytes follow the CBOR item") }
    }

    package init(from reader: inout ByteReader) throws {
        var budget = Self.maximumItems
        self = try Self.item(&reader, depth: 0, budget: &budget)
    }

    private static func item(_ reader: inout ByteReader, depth: Int, budget: inout Int) throws -> CBOR {
        budget -= 1
        guard depth <= maximumDepth else { throw Malformed("CBOR nests deeper than \(maximumDepth)") }
        guard budget >= 0 else { throw Malformed("CBOR holds more than \(maximumItems) items") }
        let first = try reader.byte()
        let short = first & 31
        guard short < 28 else { throw Malformed("CBOR has an indefinite or reserved length") }
        let argument = short < 24 ? UInt64(short) : try reader.take(1 << Int(short - 24)).bigEndianValue
        switch first >> 5 {
        case 0: return Int(exactly: argument).map(CBOR.integer) ?? .other
        case 1: return Int(exactly: argument).map { .integer(-1 - $0) } ?? .other
        case 2: return .bytes(Bytes(try reader.take(argument)))
        case 3: return .text(try reader.take(argument).text)
        case 4:
            var items: [CBOR] = []
            for _ in 0..<argument { items.append(try item(&reader, depth: depth + 1, budget: &budget)) }
            return .array(items)
        case 5:
            var entries: [Entry] = []
            for _ in 0..<argument {
                let key = try item(&reader, depth: depth + 1, budget: &budget)
                guard !entries.contains(where: { $0.key == key }) else { throw Malformed("a CBOR map repeats a key") }
                entries.append(Entry(key, try item(&reader, depth: depth + 1, budget: &budget)))
            }
            return .map(entries)
        case 6:
            _ = try item(&reader, depth: depth + 1, budget: &budget)
            return .other
        default: return .other
        }
    }

    package subscript(key: CBOR) -> CBOR? {
        guard case .map(let entries) = self else { return nil }
        return entries.first { $0.key == key }?.value
    }

    package subscript(key: String) -> CBOR? { self[.text(key)] }

    package var bytes: Bytes? { if case .bytes(let bytes) = self { bytes } else { nil } }
    package var text: String? { if case .text(let text) = self { text } else { nil } }
    package var array: [CBOR]? { if case .array(let items) = self { items } else { nil } }
}
