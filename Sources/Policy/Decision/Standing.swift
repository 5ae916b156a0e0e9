import Primitives

/// Where and when an install enrolled. Its tokens say so, which lets a block or a signal reach it without the store.
package struct Provenance: Equatable, Sendable {
    package var enrolledAt: Timestamp = .distantPast
    /// Stands for the attestation key, or for its certificate where only that was stored. Zero if it has none.
    package var key: UInt64 = 0
    /// Stands for the network, in six bytes, under a key of that day. Zero if it is not known.
    package var networkTag: UInt64 = 0
    /// Names the signals that enrolment raised, in a way that only the gateway can read. Zero after a few seconds.
    package var stamp: UInt32 = 0

    package init() {}

    package var claim: String {

        var bytes = Bytes(bigEndian: UInt64(max(0, enrolledAt.milliseconds)), count: 6)
        bytes += Bytes(bigEndian: networkTag, count: 6) + Bytes(bigEndian: UInt64(stamp), count: 4)
        return (key == 0 ? bytes : bytes + Bytes(bigEndian: key, count: 8)).base64URL
    }

    package init?(claim: String) {
        guard let bytes = claim.base64Decoded, bytes.count == 16 || bytes.count == 24 else { return nil }
        enrolledAt = Timestamp(milliseconds: Int(bytes[..<6].bigEndianValue))
        networkTag = bytes[6..<12].bigEndianValue
        stamp = UInt32(bytes[12..<16].bigEndianValue)
        key = bytes[16...].bigEndianValue
    }
}

/// What is known of an install's abuse, as of its last review.
package struct Standing: Sendable {
    /// The block that refuses it, as a number; zero if none does.
    package var block: UInt64 = 0
    /// When it was last reviewed, and counted, so that most requests need neither.
    package var reviewed: UInt64 = 0
    package var counted: UInt64 = 0
    package var signals: SignalSet = []

    package init() {}
}

extension InstallClaims {
    /// An exception by support lifts them.
    package var signals: SignalSet { standing.signals.isEmpty || hasException ? [] : standing.signals }

    package var block: Sanction? { standing.block == 0 ? nil : .blocked(by: standing.block) }
}
