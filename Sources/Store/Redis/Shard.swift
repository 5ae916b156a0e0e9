import Primitives

/// A primary, and the Cluster slots that it serves.
struct Shard {
    let link: RedisLink
    let slots: [ClosedRange<Int>]

    static let allSlots: ClosedRange<Int> = 0...16383

    /// CRC-16/XMODEM of the key, or of its `{tag}`.
    static func slot(of key: String) -> Int {
        var bytes = key.slice
        if let open = bytes.indexOf(UInt8(ascii: "{")), let close = bytes[open...].indexOf(UInt8(ascii: "}")),
            close > open + 1
        {
            bytes = bytes[open + 1..<close]
        }
        let crc = bytes.reduce(0 as UInt16) { crc, byte in
            (0..<8).reduce(crc ^ UInt16(byte) << 8) { crc, _ in crc & 0x8000 == 0 ? crc << 1 : crc << 1 ^ 0x1021 }
        }
        return Int(crc) & allSlots.upperBound
    }

    func serves(_ slot: Int) -> Bool { slots.contains { $0.contains(slot) } }
}
