import Policy
import Primitives

/// An item of a feed. One that cannot be read is passed over, since a later release may have written it.
package protocol FeedEvent: Sendable {
    init(from reader: inout ByteReader) throws
    var bytes: Bytes { get }
}

extension FeedEvent {
    package init?(decoding bytes: Bytes) {
        var reader = ByteReader(bytes)
        try? self.init(from: &reader)
    }
}

/// One install's enrolment.
package struct Enrolled: Equatable, Sendable {
    package let install: InstallID
    package let at: Timestamp
    package let network: Network?
    /// The `number` of its attestation key; zero if it has none.
    let key: UInt64
}

package enum EnrolmentEvent: FeedEvent, Equatable {
    case enrolled(Enrolled, on: Platform)
    case deleted(InstallID)

    package init(from reader: inout ByteReader) throws {
        let kind = try reader.byte()
        let install = try InstallID(from: &reader)
        switch kind {
        case 0:
            let entry = try Enrolled(
                install: install, at: reader.time(), network: reader.network(), key: reader.number(size: 8))
            guard let platform = Platform(rawValue: try reader.text()) else { throw Malformed("an unknown platform") }
            self = .enrolled(entry, on: platform)
        case 1: self = .deleted(install)
        default: throw Malformed("an unknown event")
        }
    }

    package var bytes: Bytes {
        switch self {
        case .enrolled(let entry, let platform):
            Bytes(
                joining: [0], entry.install.bytes, Bytes(entry.at), Bytes(entry.network),
                Bytes(bigEndian: entry.key, count: 8), Bytes(text: platform.rawValue))
        case .deleted(let install): [1] + install.bytes
        }
    }
}

/// An install that has a signal.
package struct Member: Equatable, Sendable {
    package let install: InstallID
    /// When it enrolled under the link, or else when the signal was raised.
    package let at: Timestamp
    package let network: Network?
}

/// A signal's cause, seen once more.
package struct Raised: Equatable, Sendable {

    let signal: Signal
    let link: Link
    /// Anyone can enrol these, so they have a finding of their own and prolong no attested phone's signal.
    var isOfFreeInstalls: Bool = false
    let member: Member
    let at: Timestamp
    /// What was counted, or the API's label. Empty where it says nothing new.
    let detail: String

    var findingNumber: UInt64 { Finding.number(of: signal, on: link) | (isOfFreeInstalls ? 1 : 0) }
}

package enum SignalEvent: FeedEvent, Equatable {
    case raised(Raised)
    case deleted(InstallID)
    /// Blocks or dismissals have changed, and must be read again.
    case ruled

    package init(from reader: inout ByteReader) throws {
        switch try reader.byte() {
        case 0:
            let number = try reader.byte()
            guard let signal = Signal.allCases.first(where: { $0.number == number & 0x7f }) else {
                throw Malformed("an unknown signal")
            }
            self = try .raised(
                Raised(
                    signal: signal, link: Link(from: &reader), isOfFreeInstalls: number >= 0x80,
                    member: Member(install: InstallID(from: &reader), at: reader.time(), network: reader.network()),
                    at: reader.time(), detail: reader.text()))
        case 1: self = .deleted(try InstallID(from: &reader))
        case 2: self = .ruled
        default: throw Malformed("an unknown event")
        }
    }

    package var bytes: Bytes {
        switch self {
        case .raised(let raised):
            Bytes(
                joining: [0, raised.signal.number | (raised.isOfFreeInstalls ? 0x80 : 0)], raised.link.bytes,
                raised.member.install.bytes,
                Bytes(raised.member.at), Bytes(raised.member.network), Bytes(raised.at), Bytes(text: raised.detail))
        case .deleted(let install): [1] + install.bytes
        case .ruled: [2]
        }
    }
}

/// An install that has called from more than one network.
package struct Sighting: Equatable, Sendable {
    let install: InstallID
    let app: String
    let network: Network
    let at: Timestamp
    /// The replica that saw it.
    let witness: UInt32
}

package enum ActivityEvent: FeedEvent, Equatable {
    case seen(Sighting)
    /// `total` lets a replica that has missed earlier counts catch up.
    case requests(finding: UInt64, count: Int, total: Int, at: Timestamp)

    package init(from reader: inout ByteReader) throws {
        switch try reader.byte() {
        case 0:
            let (install, app) = try (InstallID(from: &reader), reader.text())
            guard let network = try reader.network() else { throw Malformed("not a network") }
            self = try .seen(
                Sighting(
                    install: install, app: app, network: network, at: reader.time(),
                    witness: UInt32(reader.number(size: 4))))
        case 1:
            self = try .requests(
                finding: reader.number(size: 6), count: Int(reader.number(size: 4)), total: Int(reader.number(size: 6)),
                at: reader.time())
        default: throw Malformed("an unknown event")
        }
    }

    package var bytes: Bytes {
        switch self {
        case .seen(let seen):
            Bytes(
                joining: [0], seen.install.bytes, Bytes(text: seen.app), Bytes(seen.network), Bytes(seen.at),
                Bytes(bigEndian: UInt64(seen.witness), count: 4))
        case .requests(let finding, let count, let total, let at):
            Bytes(
                joining: [1], Bytes(bigEndian: finding, count: 6), Bytes(bigEndian: UInt64(count), count: 4),
                Bytes(bigEndian: UInt64(total), count: 6), Bytes(at))
        }
    }
}

extension ByteReader {
    mutating func time() throws -> Timestamp { Timestamp(milliseconds: Int(try number(size: 6))) }
    mutating func network() throws -> Network? { Network(id: try number(size: 7)) }

    fileprivate mutating func text() throws -> String {
        let size = try byte()
        guard let text = String(validating: try take(size), as: UTF8.self) else { throw Malformed("not text") }
        return text
    }
}

extension Bytes {
    init(joining parts: Bytes...) { self.init(parts.joined()) }
    init(_ time: Timestamp) { self.init(bigEndian: UInt64(Swift.max(0, time.milliseconds)), count: 6) }
    fileprivate init(_ network: Network?) { self.init(bigEndian: network?.id ?? 0, count: 7) }

    fileprivate init(text: String) {
        var kept = text.bytes.prefix(255)
        while String(validating: kept, as: UTF8.self) == nil { kept.removeLast() }
        self = [UInt8(kept.count)] + kept
    }
}

extension Timestamp {
    /// Whole days since 1970.
    var day: Int { milliseconds / 86_400_000 }

    init(day: Int) { self.init(milliseconds: day * 86_400_000) }
}
