/// Where a key lives.
public enum SecurityLevel: Int, Sendable {
    case software, trustedEnvironment, strongBox
}

/// What a key attestation certificate claims. It is true only once `ChainVerifier` has accepted the chain.
public struct KeyDescription: Sendable {
    public enum BootState: Int, Sendable {
        case verified, selfSigned, unverified, failed
    }

    public struct RootOfTrust: Sendable {
        public let bootKey: Bytes
        public let isLocked: Bool
        public let bootState: BootState
    }

    public struct Package: Equatable, Sendable {
        public let name: String
        public let version: Int
    }

    package static let extensionID: ObjectID = "1.3.6.1.4.1.11129.2.1.17"

    public let attestationVersion: Int
    public let securityLevel: SecurityLevel
    public let keyMintVersion: Int
    public let keyMintSecurityLevel: SecurityLevel
    public let challenge: Bytes

    // From the hardware's own list; nil where it is silent.
    public let purposes: [Int]?
    /// 0 means generated in place.
    public let origin: Int?
    public let rootOfTrust: RootOfTrust?
    public let osVersion: Int?
    /// `YYYYMM`.
    public let osPatchLevel: Int?
    public let vendorPatchLevel: Int?
    public let bootPatchLevel: Int?

    // Android supplies these, so they are only as good as the boot state.
    /// Several when apps share a user ID.
    public let packages: [Package]
    public let signatureDigests: [Bytes]

    /// Reads the certificate's attestation extension.
    public init(of certificate: Certificate) throws(KeyAttestationRejection) {
        guard let value = certificate.extensionValue(Self.extensionID) else { throw .extensionNotOnlyInLeaf }
        do { try self.init(der: value) } catch { throw .malformed("the key description is unreadable: \(error)") }
    }

    package init(der: Bytes) throws {
        let items = try BER(decoding: der).children(atLeast: 8)
        guard let level = SecurityLevel(rawValue: try items[1].integer()),
            let keyMintLevel = SecurityLevel(rawValue: try items[3].integer())
        else { throw Malformed("unknown security level") }
        attestationVersion = try items[0].integer()
        securityLevel = level
        keyMintVersion = try items[2].integer()
        keyMintSecurityLevel = keyMintLevel
        challenge = try items[4].octets()

        let software = try Authorizations(items[6])
        let hardware = try Authorizations(items[7])
        let purposeSets = try hardware.all(1)
        purposes = purposeSets.isEmpty ? nil : try purposeSets.flatMap { try $0.children() }.map { try $0.integer() }
        origin = try hardware.only(702)?.integer()
        rootOfTrust = try hardware.only(704).map(Self.rootOfTrust)
        osVersion = try hardware.only(705)?.integer()
        osPatchLevel = try hardware.only(706)?.integer()
        vendorPatchLevel = try hardware.only(718)?.integer()
        bootPatchLevel = try hardware.only(719)?.integer()

        let application = try (software.only(709) ?? hardware.only(709)).map {
            try BER(decoding: $0.octets()).children(atLeast: 2)
        }
        packages = try (application?[0].children() ?? []).map { try $0.children(atLeast: 2) }
            .map { Package(name: try $0[0].octets().text, version: try $0[1].integer()) }
        signatureDigests = try application?[1].children().map { try $0.octets() } ?? []
    }

    private static func rootOfTrust(_ element: BER) throws -> RootOfTrust {
        let parts = try element.children(atLeast: 3)
        return RootOfTrust(
            bootKey: try parts[0].octets(), isLocked: try parts[1].boolean(),
            bootState: BootState(rawValue: try parts[2].integer()) ?? .failed)
    }
}

/// A list of tagged values. Looked up by number, since phones write them in any order and add new ones.
private struct Authorizations {
    private let entries: [BER]

    init(_ list: BER) throws { entries = try list.children() }

    func all(_ tag: Int) throws -> [BER] { try entries.filter { $0.contextTag == tag }.map { try $0.inner() } }

    func only(_ tag: Int) throws -> BER? {
        let found = try all(tag)
        guard found.count <= 1 else { throw Malformed("tag \(tag) is repeated") }
        return found.first
    }
}
