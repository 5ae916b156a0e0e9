import TestSupport
import Testing

@testable import Gateway

struct HeldBytesTests {
    @Test(arguments: [true, false]) func piecesOfAnySizeKeepTheirOrder(isDeclared: Bool) {
        var random = Seeded(5)
        for round in 0..<40 {
            let pieces = (0..<UInt8(6)).map {
                ByteSlice(repeating: $0, count: [1, 900, 40000].randomElement(using: &random)!)
            }
            let body = Bytes(pieces.joined())
            var held = HeldBytes(declared: isDeclared ? body.count : nil)
            for (index, piece) in pieces.enumerated() {
                held.add(piece)
                // A body's start may be looked at before the rest has come.
                if index == round % 8 { #expect(held.whole() == Bytes(body.prefix(held.count))) }
            }
            var taken = Bytes()
            #expect(held.count == body.count && held.pieces.reduce(Bytes(), +) == body)
            while let piece = held.take() { taken += piece }
            #expect(taken == body && held.count == 0)
        }
    }

    @Test func aShortLastPieceDoesNotHaveTheOthersCopied() {
        var held = HeldBytes(declared: 80002)
        for count in [40000, 40000, 1, 1] { held.add(ByteSlice(repeating: 0, count: count)) }
        #expect(held.pieces.map(\.count) == [40000, 40000, 2])
    }
}
