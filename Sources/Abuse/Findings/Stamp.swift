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

    func naming(_ signals: SignalSet) -> UInt32 { mask ^ UInt32(signals.rawValue) }

    /// One that was made under another key names none.
    func signals(namedBy stamp: UInt32) -> SignalSet { SignalSet(rawValue: UInt8(exactly: stamp ^ mask) ?? 0) }
}
