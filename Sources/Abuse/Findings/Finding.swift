import Policy
import Primitives

/// One signal on one link, with the installs that have it.
package struct Finding: Sendable {
    let number: UInt64
    package let signal: Signal
    package let link: Link
    /// In the order in which they were marked.
    package var members: [Member] = []
    /// Members that have been dropped for want of room, and no longer have the signal.
    package var dropped: Int = 0
    package var detail: String = ""
    package var firstSeen: Timestamp
    /// When its cause was last seen.
    package var lastSeen: Timestamp
    let openedAt: Timestamp
    /// Its members' requests since they were marked: those that the fleet knows of, and those of this replica's that it does not.
    var sharedRequests: Int = 0
    var ownRequests: Int = 0

    init(_ raised: Raised) {
        (number, signal, link) = (raised.findingNumber, raised.signal, raised.link)
        (firstSeen, lastSeen, openedAt) = (raised.member.at, raised.at, raised.at)
    }

    /// The same whenever that signal is raised on that link. The lowest bit is left to mark free installs.
    static func number(of signal: Signal, on link: Link) -> UInt64 {
        ([signal.number] + link.bytes).sha256.prefix(6).bigEndianValue & ~1
    }

    package var id: String { number.asID }
    package var requests: Int { sharedRequests + ownRequests }
    package var endsAt: Timestamp { lastSeen + Signal.lifetime }
}

/// Findings and blocks are numbered in six bytes, and shown in hex.
extension UInt64 {
    var asID: String { Bytes(bigEndian: self, count: 6).hex }

    init?(id: String) {
        guard let bytes = Bytes(hex: id.trimmed), bytes.count == 6 else { return nil }
        self = bytes.bigEndianValue
    }
}
