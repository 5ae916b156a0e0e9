import Policy
import Primitives

/// Names an install's signals in its token, where its holder can neither read nor change them.
struct Stamp {
    /// By then every replica has heard of them through the feed.
    static let lifetime: TimeSpan = .seconds(3)

    private let mask: UInt32

    init(for install: InstallID, under secret: Bytes) {
        mask = UInt32(install.bytes.hmacSHA256(key: secret).prefix(4).bigEndianValue)
    }

    /// Zero for none, in whose place a token has a random number.
    func naming(_ signals: SignalSet) -> UInt32 { signals.isEmpty ? 0 : mask ^ UInt32(signals.rawValue) }

    /// Enrolment raises only the first three, so a random number names any once in 600 million.
    func signals(namedBy stamp: UInt32) -> SignalSet {
        stamp ^ mask < 8 ? SignalSet(rawValue: UInt8(stamp ^ mask)) : []
    }
}
