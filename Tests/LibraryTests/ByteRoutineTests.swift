import TestSupport
import Testing

/// The routines that work on blocks of bytes must treat each byte alike, wherever in a block it falls.
struct ByteRoutineTests {
    private let places = [0, 1, 14, 15, 16, 17, 31, 32, 39]

    private func text(with byte: UInt8, at place: Int) -> Bytes {
        var bytes = Bytes(repeating: UInt8(ascii: "a"), count: 40)
        bytes[place] = byte
        return bytes
    }

    private func headers(in line: Bytes) -> Headers? {
        var input = "GET / HTTP/1.1\r\nHost: a\r\n".slice + line + "\r\n\r\n".utf8
        var parser = HeadParser(limit: 4096)
        return try? parser.request(from: &input)?.headers
    }

    @Test func aHeadersNameHoldsOnlyTokenBytes() {
        let token = Set("!#$%&'*+-.^_`|~0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ".utf8)
        for place in places {
            let taken = (0...UInt8.max).filter {
                let name = text(with: $0, at: place)
                return headers(in: name + ": value".utf8)?.pairs.last?.name.bytes == name
            }
            #expect(Set(taken) == token)
        }
    }

    @Test func noValueHoldsAControlCharacterWhetherReadOrAdded() {
        for (place, byte) in places.flatMap({ place in (0...UInt8.max).map { (place, $0) } }) {
            let value = text(with: byte, at: place)
            let isAllowed = byte == 9 || byte >= 0x20 && byte != 0x7f
            #expect((headers(in: "X: ".bytes + value) != nil) == isAllowed)
            for length in [place + 1, 40] {
                var added = Headers()
                added.add("X", bytes: value[..<length])
                #expect(added["x"] == text(with: isAllowed ? byte : UInt8(ascii: "?"), at: place)[..<length])
            }
        }
    }

    @Test func aJSONStringHoldsOnlyPrintableBytesAsTheyAre() {
        for place in places {
            let taken = (0...UInt8.max).filter {
                let inner = text(with: $0, at: place)
                return (try? JSON(parsing: [0x22] + inner + [0x22]))?.string?.bytes == inner
            }
            #expect(taken == (0x20...0x7f).filter { $0 != 0x22 && $0 != 0x5c })
        }
    }

    @Test func base64ComesBackAtEveryLength() {
        var random = Seeded(3)
        for count in 0..<70 {
            let bytes = (0..<count).map { _ in UInt8.random(in: 0...255, using: &random) }
            #expect(bytes.base64URL.strictBase64URLDecoded == bytes && bytes.base64.base64Decoded == bytes)
            for place in bytes.base64URL.bytes.indices {
                var broken = bytes.base64URL.bytes
                broken[place] = UInt8(ascii: ".")
                #expect(broken.strictBase64URLDecoded == nil)
            }
        }
    }

    @Test func piecesHashAsTheirWhole() {
        let digest = Fingerprint {
            $0.add(text: "ab")
            $0.add(bytes: .nothing)
            $0.add(bytes: "c".slice)
        }
        #expect(digest.bytes.hex == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad")
        #expect(digest.isSpelled(inBase64: digest.bytes.base64) && digest.isSpelled(inBase64: digest.bytes.base64URL))
        #expect(!["", digest.bytes.dropLast().base64, "abd".sha256.base64].contains(where: digest.isSpelled))
    }

    @Test func anOutputBufferKeepsItsBytesAsItGrowsAndIsUsedAgain() {
        let buffer = OutputBuffer()
        for limit in [0, 1 << 20, 0] {
            var expected = Bytes()
            for number in stride(from: -7, to: 3000, by: 7) {
                let piece = Bytes(repeating: UInt8(number & 255), count: max(0, number))
                buffer.add(decimal: number)
                buffer.add(bytes: piece[...])
                expected += "\(number)".bytes + piece
            }
            #expect(buffer.bytes == expected)
            buffer.removeAll(keepingCapacityUpTo: limit)
            #expect(buffer.isEmpty && buffer.bytes == [])
        }
    }

    @Test func addedHeadersFollowThoseThatWereThere() throws {
        var all = try #require(headers(in: "A: 1".bytes))
        var more = Headers([("B", "2"), ("Gone", "3"), ("Connection", "A")])
        more.remove("gone")
        all.add(contentsOf: more)
        all.add("C", "4")
        all.removeHopByHop()
        #expect(all.pairs.map { $0.name + $0.value } == ["Hosta", "B2", "C4"])
    }
}
