/// Where a key lives.
public enum SecurityLevel: Int, Sendable {
    /// In Android itself, with no protection from hardware.
    case software
    /// In the main processor's trusted execution environment (TEE).
    case trustedEnvironment
    /// In a separate secure chip.
    case strongBox
}

/// What a key attestation certificate claims. It is true only once `ChainVerifier` has accepted the chain.
public struct KeyDescription: Sendable {
    /// What Verified Boot found when the phone started.
    public enum BootState: Int, Sendable {
        /// The system is signed by the phone's maker.
        case verified
        /// The system is signed by a key that the user installed.
        case selfSigned
        /// The bootloader is unlocked, so the system may be anything.
        case unverified
        /// Verification failed, or the state is an unknown one.
        case failed
    }

    /// What the bootloader told the secure hardware.
    public struct RootOfTrust: Sendable {
        /// Identifies the key that signed the system.
        public let bootKey: Bytes
        /// Whether the bootloader is locked.
        public let isLocked: Bool
        /// What Verified Boot found.
        public let bootState: BootState
    }

    /// An app that may use the key.
    public struct Package: Equatable, Sendable {
        /// The package name.
        public let name: String
        /// The version code when the key was made.
        public let version: Int
    }

    package static let extensionID: ObjectID = "1.3.6.1.4.1.11129.2.1.17"

    /// The version of the extension's format.
    public let attestationVersion: Int
    /// Where the attestation was made.
    public let securityLevel: SecurityLevel
    /// The version of KeyMint or Keymaster, the part of the phone that holds keys.
    public let keyMintVersion: Int
    /// Where the key lives.
    public let keyMintSecurityLevel: SecurityLevel
    /// What the app passed to `setAttestationChallenge`.
    public let challenge: Bytes

    // From the hardware's own list; nil where it is silent.

    /// What the key may be used for; 2 is signing.
    public let purposes: [Int]?
    /// 0 means generated in place.
    public let origin: Int?
    /// The state of the bootloader and the system.
    public let rootOfTrust: RootOfTrust?
    /// The Android version: 140000 is 14.0.0.
    public let osVersion: Int?
    /// `YYYYMM`.
    public let osPatchLevel: Int?
    /// The patch level of the vendor's image, as `YYYYMMDD` or on some phones `YYYYMM`.
    public let vendorPatchLevel: Int?
    /// The patch level of the kernel's image, in the same form.
    public let bootPatchLevel: Int?
    /// Such as `Google`. Only where the app asked for the device's properties, and the phone could attest them.
    public let manufacturer: String?
    /// Such as `Pixel 9 Pro`, likewise. Serial numbers and IMEIs are never read.
    public let model: String?

    // Android supplies these, so they are only as good as the boot state.
    /// Several when apps share a user ID.
    public let packages: [Package]
    /// SHA-256 digests of the app's signing certificates.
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
        // A name that cannot be read is no cause to refuse a phone.
        manufacturer = try? hardware.only(716)?.octets().text
        model = try? hardware.only(717)?.octets().text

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
