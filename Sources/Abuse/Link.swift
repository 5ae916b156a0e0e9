import Policy
import Primitives

/// An install's id in the room that it needs, since millions are kept.
package struct InstallID: Hashable, Sendable, CustomStringConvertible {
    static let size: Int = 32

    /// Ids are digests, so this tells them apart.
    package let short: UInt64
    private let second: UInt64
    private let third: UInt64
    private let fourth: UInt64

    package init?(_ text: String) {
        var reader = ByteReader(text.base64Decoded ?? [])
        guard reader.rest.count == Self.size, let id = try? InstallID(from: &reader) else { return nil }
        self = id
    }

    init(from reader: inout ByteReader) throws {
        short = try reader.number(size: 8)
        second = try reader.number(size: 8)
        third = try reader.number(size: 8)
        fourth = try reader.number(size: 8)
    }

    var bytes: Bytes { [short, second, third, fourth].flatMap { Bytes(bigEndian: $0, count: 8) } }
    package var description: String { bytes.base64URL }
}

/// Something that installs share.
package enum Link: Hashable, Sendable {
    case attestationKey(Bytes)
    case network(Network)
    case install(InstallID)

    /// Reads an attestation key as people copy it, an address, or a prefix.
    package init?(shared text: String) {
        let digits = text.trimmed.filter { $0 != ":" }
        if digits.utf8.count == 64, let key = Bytes(hex: digits) {
            self = .attestationKey(key)
        } else if let network = Network(text.trimmed) {
            self = .network(network)
        } else {
            return nil
        }
    }

    package var isKey: Bool { if case .attestationKey = self { true } else { false } }
    package var isInstall: Bool { if case .install = self { true } else { false } }
    package var network: Network? { if case .network(let network) = self { network } else { nil } }

    package var kind: String {
        switch self {
        case .attestationKey: "attestation_key"
        case .network: "network"
        case .install: "install"
        }
    }

    package var value: String {
        switch self {
        case .attestationKey(let digest): digest.hex
        case .network(let network): network.description
        case .install(let id): id.description
        }
    }

    package var json: JSON { .of(["kind": kind, "value": value]) }

    /// Stands for it in tables.
    var number: UInt64 {
        switch self {
        case .attestationKey(let digest): digest.prefix(8).bigEndianValue
        case .network(let network): network.id
        case .install(let id): id.short
        }
    }

    var bytes: Bytes {
        switch self {
        case .attestationKey(let digest): [0] + digest
        case .network(let network): [1] + Bytes(bigEndian: network.id, count: 7)
        case .install(let id): [2] + id.bytes
        }
    }

    init(from reader: inout ByteReader) throws {
        switch try reader.byte() {
        case 0: self = .attestationKey(Bytes(try reader.take(32)))
        case 1:
            guard let network = try reader.network() else { throw Malformed("not a network") }
            self = .network(network)
        case 2: self = .install(try InstallID(from: &reader))
        default: throw Malformed("an unknown kind of link")
        }
    }
}

extension Platform {
    /// Its installs each take a phone, or a key that has leaked from one.
    var isAttested: Bool { self == .apple || self == .android }
}
