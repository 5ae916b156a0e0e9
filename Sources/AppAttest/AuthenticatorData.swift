/// Which of Apple's two separate worlds a key lives in.
public enum AppAttestEnvironment: String, Sendable {
    /// Apps from the App Store, TestFlight or an enterprise, and builds that ask for it.
    case production
    /// Development builds. Apple also calls it the sandbox.
    case development
}

/// What iOS 27, macOS 27 and later say about the running app. Earlier systems say nothing.
public struct LaunchDetails: Equatable, Sendable {
    /// How the app was signed: 2 TestFlight, 3 development, 4 App Store, 5 enterprise, 6 Developer ID.
    public let validationCategory: UInt32?
    /// The build number. macOS does not send it.
    public let bundleVersion: String?

    static let unreported: LaunchDetails = LaunchDetails(validationCategory: nil, bundleVersion: nil)
}

/// The bytes that an attestation or assertion signs. Not WebAuthn: Apple's flags do not say what follows.
struct AuthenticatorData {
    struct Credential {
        let aaguid: Bytes
        let id: Bytes
        let key: CBOR
    }

    let appIDHash: Bytes
    let flags: UInt8
    let counter: UInt32
    let credential: Credential?
    let launch: LaunchDetails

    var flagsExtensions: Bool { flags & 0x80 != 0 }

    init(_ bytes: Bytes, withCredential: Bool) throws {
        var reader = ByteReader(bytes)
        appIDHash = Bytes(try reader.take(32))
        flags = try reader.byte()
        counter = UInt32(try reader.take(4).bigEndianValue)
        if withCredential {
            let aaguid = Bytes(try reader.take(16))
            let id = Bytes(try reader.take(reader.take(2).bigEndianValue))
            credential = Credential(aaguid: aaguid, id: id, key: try CBOR(from: &reader))
        } else {
            credential = nil
        }
        launch = reader.rest.isEmpty ? .unreported : try Self.launch(in: CBOR(decoding: reader.rest))
    }

    private static func launch(in map: CBOR) throws -> LaunchDetails {
        guard case .map = map else { throw Malformed("the authenticator extensions are not a map") }
        let category = try map["apple_validation_category_01"].map { value in
            guard let bytes = value.bytes, bytes.count == 4 else {
                throw Malformed("the validation category is not four bytes")
            }
            return UInt32(Bytes(bytes.reversed()).bigEndianValue)
        }
        return LaunchDetails(validationCategory: category, bundleVersion: map["apple_bundle_version_01"]?.text)
    }
}

extension AuthenticatorData.Credential {
    var environment: AppAttestEnvironment? {
        switch aaguid.text {
        case "appattest\0\0\0\0\0\0\0": .production
        case "appattestdevelop", "appattestsandbox": .development
        default: nil
        }
    }

    func isFor(_ certified: P256PublicKey) -> Bool {
        id == certified.point.sha256 && key[.integer(1)] == .integer(2) && key[.integer(3)] == .integer(-7)
            && key[.integer(-1)] == .integer(1) && key[.integer(-2)]?.bytes == certified.x
            && key[.integer(-3)]?.bytes == certified.y
    }
}
