/// Writes ASN.1.
package enum DER {
    package static func element(_ identifier: Bytes, _ content: Bytes) -> Bytes {
        let length = Bytes(bigEndian: UInt64(content.count), count: 4).drop { $0 == 0 }
        return identifier + (content.count < 128 ? [UInt8(content.count)] : [0x80 | UInt8(length.count)] + length)
            + content
    }
}
