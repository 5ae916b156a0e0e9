import Primitives

/// A proof's payload, not yet checked.
package struct ProofClaims {
    static let maximumIDSize: Int = 256

    private(set) var id: String = ""
    private(set) var method: String = ""
    private(set) var url: String = ""
    private(set) var tokenHash: String?
    package private(set) var ephemeralKey: JSON = .null
    private(set) var nonce: String?
    private(set) var requestHash: String?
    package private(set) var appVersion: String?
    private(set) var deviceToken: String?

    package init(_ json: JSON) throws {
        var hasTime = false
        for member in json.members ?? [] {
            switch member.name {
            case "jti": id = member.value.string ?? ""
            case "htm": method = member.value.string ?? ""
            case "htu": url = member.value.string ?? ""
            case "iat": hasTime = member.value.isNumber
            case "ath": tokenHash = member.value.string
            case "rh": requestHash = try Self.optionalText(member)
            case "nonce": nonce = try Self.optionalText(member)
            case "epk": ephemeralKey = member.value
            case "device_token": deviceToken = member.value.string
            case "app_version": appVersion = Self.version(in: member.value)
            default: break
            }
        }
        guard (1...Self.maximumIDSize).contains(id.utf8.count), hasTime else {
            throw Malformed("it needs a jti of at most \(Self.maximumIDSize) bytes and an iat")
        }
    }

    /// A version that cannot be read is unknown, which locks nobody out.
    private static func version(in json: JSON) -> String? {
        let version = json.string?.trimmed ?? json.int.map(String.init)
        return version.flatMap { (1...32).contains($0.utf8.count) ? $0.printable : nil }
    }

    private static func optionalText(_ member: JSON.Member) throws -> String? {
        switch member.value {
        case .null: nil
        case .string(let text): text
        default: throw Malformed("its \(member.name) is not text")
        }
    }
}
