import Primitives

/// Something that evidence or history says about an install.
package enum Fact: String, CaseIterable, Sendable {
    case environment, launch, os
    case bundleVersion = "bundle_version"
    case osVersion = "os_version"
    case macSecure = "mac_secure"
    case fraudMetric = "fraud_metric"

    case app, device, license, activity, testing
    case versionCode = "version_code"
    case sdkVersion = "sdk_version"
    case playProtect = "play_protect"
    case accessRisk = "access_risk"

    case key, boot, provisioning
    case bootKey = "boot_key"
    case patchAge = "patch_age"
    case attestationKey = "attestation_key"
    case certificatesIssued = "certificates_issued"
    case manufacturer, model

    case deviceChecked = "device_checked"

    case hostname

    case userInstalls = "user_installs"
    case installUsers = "install_users"
    case installAge = "install_age"

    package enum Kind: Equatable {
        case choice([String])
        case flag, number, version, text, hex
    }

    package static let fromApple: [Fact] = [
        .environment, .launch, .bundleVersion, .os, .osVersion, .macSecure, .fraudMetric,
    ]
    package static let fromPlay: [Fact] = [
        .app, .device, .license, .versionCode, .sdkVersion, .playProtect, .accessRisk, .activity, .testing,
    ]
    package static let fromKeyAttestation: [Fact] = [
        .key, .boot, .bootKey, .provisioning, .patchAge, .attestationKey, .certificatesIssued,
        .manufacturer, .model, .osVersion,
    ]

    package static func all(on platform: Platform) -> [Fact] {
        let fromEvidence: [Fact] =
            switch platform {
            case .apple: fromApple + [.deviceChecked]
            case .android: fromPlay + fromKeyAttestation + [.deviceChecked]
            case .web: [.hostname]
            case .debug, .unattested: []
            }
        return fromEvidence + [.userInstalls, .installUsers, .installAge]
    }

    /// The value of a text fact as it is compared.
    static func canonical(_ text: String) -> String {
        ["ios": "iphoneos", "ipados": "iphoneos", "macos": "macosx"][text.lowercased()] ?? text.lowercased()
    }

    package var kind: Kind {
        switch self {
        case .environment: .choice(["production", "development"])
        case .launch: .choice(["app_store", "testflight", "development", "enterprise", "developer_id", "other"])
        case .app: .choice(["PLAY_RECOGNIZED", "UNRECOGNIZED_VERSION", "UNEVALUATED", "UNKNOWN"])
        case .device: .choice(["BASIC", "DEVICE", "STRONG", "VIRTUAL"].map { "MEETS_\($0)_INTEGRITY" } + ["UNKNOWN"])
        case .license: .choice(["LICENSED", "UNLICENSED", "UNEVALUATED", "UNKNOWN"])
        case .activity: .choice((1...4).map { "LEVEL_\($0)" } + ["UNEVALUATED", "DEVICE_ACTIVITY_LEVEL_UNSPECIFIED"])
        case .playProtect:
            .choice([
                "NO_ISSUES", "NO_DATA", "POSSIBLE_RISK", "MEDIUM_RISK", "HIGH_RISK", "UNEVALUATED",
                "PLAY_PROTECT_VERDICT_UNSPECIFIED",
            ])
        case .accessRisk:
            .choice(
                ["INSTALLED", "CAPTURING", "OVERLAYS", "CONTROLLING"].flatMap { ["KNOWN_" + $0, "UNKNOWN_" + $0] }
                    + ["APPS_DETECTED_UNSPECIFIED"])
        case .key: .choice(["tee", "strongbox"])
        case .boot: .choice(["verified", "self_signed", "unverified"])
        case .provisioning: .choice(["factory", "remote"])
        case .macSecure, .testing, .deviceChecked: .flag
        case .fraudMetric, .versionCode, .sdkVersion, .patchAge, .userInstalls, .installUsers, .installAge,
            .certificatesIssued:
            .number
        case .bundleVersion, .osVersion: .version
        case .bootKey, .attestationKey: .hex
        case .os, .hostname, .manufacturer, .model: .text
        }
    }
}

/// What is known about an install. A fact with no value is unreported.
package struct Facts: Equatable, Sendable {
    package var values: [String: [String]]

    package init(_ values: [String: [String]] = [:]) { self.values = values }

    package subscript(fact: Fact) -> [String] {
        get { values[fact.rawValue] ?? [] }
        // A phone chooses some of these texts, and they are stored.
        set { values[fact.rawValue] = newValue.isEmpty ? nil : newValue.prefix(16).map { $0.clipped(to: 128) } }
    }

    package mutating func set(_ fact: Fact, _ value: (some LosslessStringConvertible)?) {
        self[fact] = value.map { [String($0)] } ?? []
    }

    /// Stored beside the facts, and no fact itself: no tier can rest on what a client says.
    private static let statedVersionName: String = "stated_version"

    /// The build number that a vendor signed.
    package var signedVersion: String? { (self[.bundleVersion] + self[.versionCode]).first?.clipped(to: 32) }

    /// The build number that the client has stated since.
    package var statedVersion: String? {
        get { values[Self.statedVersionName]?.first }
        set { values[Self.statedVersionName] = newValue.map { [$0] } }
    }

    private static let credentialName: String = "debug_credential"

    /// The digest of a debug install's credential, while that lasts. Each policy reads its own tier from it.
    package var credential: String? {
        get { values[Self.credentialName]?.first }
        set { values[Self.credentialName] = newValue.map { [$0] } }
    }

    /// Stored beside the facts.
    package static let verdictPendingName: String = "verdict_pending"

    /// When Google last failed to give the first verdict of a phone with a trusted chain.
    package var verdictPendingAt: Timestamp? {
        values[Self.verdictPendingName]?.first.flatMap { Int($0) }.map(Timestamp.init(milliseconds:))
    }

    /// Why it did, as a refusal's reason.
    package var verdictPendingReason: String? { values[Self.verdictPendingName]?.dropFirst().first }

    package mutating func noteVerdictPending(at now: Timestamp, reason: String) {
        values[Self.verdictPendingName] = [String(now.milliseconds), reason]
    }

    package var appVersion: String? { statedVersion ?? signedVersion }

    /// What the client has stated fills the gaps, and `stated` names those.
    package var json: JSON {
        let gaps = StatedDevice.facts.filter { self[$0].isEmpty && stated($0) != nil }
        return .object(
            Fact.allCases.compactMap { fact in
                guard let first = self[fact].first ?? (gaps.contains(fact) ? stated(fact) : nil) else { return nil }
                let value: JSON =
                    switch fact.kind {
                    case .flag: .bool(first == "true")
                    case .number: Int(first)?.json ?? first.json
                    default: fact == .device || fact == .accessRisk ? self[fact].json : first.json
                    }
                return JSON.Member(fact.rawValue, value)
            } + (gaps.isEmpty ? [] : [JSON.Member("stated", gaps.map(\.rawValue).json)]))
    }
}
