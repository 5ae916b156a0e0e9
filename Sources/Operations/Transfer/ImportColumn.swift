import Primitives

/// What a column of an earlier backend's table means, told from its name in any case and with any separators.
package enum ImportColumn: Equatable, Sendable {
    case keyID
    /// Such as `id`: the key id in some tables, and a row number in others.
    case rowID
    case publicKey
    case counter
    case app
    case platform
    case environment
    case isDevelopment
    case isProduction
    /// A flag or a time, such as `banned` or `deleted_at`.
    case revoked
    /// A flag whose false value revokes.
    case active
    /// A word, such as `active` or `revoked`.
    case status
    /// Speaks of a ban without saying whether there is one, such as `ban_reason`.
    case revocationDetail
    case ignored

    static let revokedWords: [String] = [
        "revoked", "banned", "blocked", "disabled", "deleted", "suspended", "compromised", "deactivated", "removed",
        "blacklisted", "blocklisted", "denylisted", "denied", "rejected", "invalidated", "invalid", "inactive",
        "untrusted", "expired", "archived", "discarded", "quarantined", "retired",
    ]
    /// As values. A column of such a name may mean something else.
    static let banWords: Set<String> = Set(revokedWords + ["ban", "locked", "frozen"])
    static let activeWords: [String] = ["active", "enabled", "valid", "trusted", "verified", "allowed", "approved"]

    private static let revocationStems: [Bytes] = [
        "revok", "revoc", "banned", "blocked", "blacklist", "blocklist", "denylist", "suspen", "disabl", "delet",
        "compromis", "deactivat",
    ].map(\.bytes)

    private static let byName: [String: ImportColumn] = {
        var all: [String: ImportColumn] = [:]
        func add(_ column: ImportColumn, before: [String] = [], _ stems: [String], after: [String] = []) {
            for prefix in [""] + before {
                for stem in stems {
                    for suffix in [""] + after { all[prefix + stem + suffix] = column }
                }
            }
        }
        let owners = ["attest", "appattest", "attestation", "credential"]
        let encodings = ["pem", "der", "spki", "raw", "hex", "base", "b", "bytes", "data", "jwk", "cose", "x"]
        let flags = ["is", "was", "key", "device", "soft"]
        add(.rowID, ["id", "installid"])
        add(.keyID, before: owners, ["keyid", "keyidentifier"], after: encodings)
        add(.keyID, ["credentialid"])
        add(.publicKey, before: owners + ["device"], ["publickey", "pubkey"], after: encodings)
        add(
            .counter, before: ["last", "previous", "prev"], ["counter", "signcount", "signcounter", "assertioncounter"])
        add(.counter, ["assertioncount", "signaturecount", "signaturecounter"])
        add(.app, ["app"])
        add(.platform, ["platform"])
        add(.environment, before: owners, ["environment", "env", "aaguid"])
        add(.isDevelopment, before: ["is"], ["development", "dev", "sandbox"])
        add(.isProduction, before: ["is"], ["production", "prod"])
        add(
            .revoked, before: flags + ["date"], revokedWords + ["revocation", "ban"],
            after: ["at", "atutc", "atms", "on", "date", "time", "timestamp", "ts", "flag"])
        add(.active, before: flags, activeWords, after: ["flag"])
        add(.status, before: owners + ["key", "device", "trust", "revocation"], ["status", "state"])
        return all
    }()

    /// Only the letters count, so `publicKeyBase64` is `publickeybase`.
    init(name: String) {
        let letters = name.utf8.filter(\.isLetter).map(\.lowercased).text
        self = Self.byName[letters] ?? (Self.speaksOfBan(name, letters: letters) ? .revocationDetail : .ignored)
    }

    private static func speaksOfBan(_ name: String, letters: String) -> Bool {
        // As a word of its own, or `bank_id` would count.
        let startsWithBan = letters.hasPrefix("ban") && name.dropFirst(3).first?.isLowercase == false
        let bytes = letters.bytes
        return startsWithBan || bytes.indices.contains { revocationStems.contains(where: bytes[$0...].starts(with:)) }
    }
}
