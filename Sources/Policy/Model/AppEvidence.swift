import Primitives

/// What an app's settings make of its phones' evidence.
extension App {
    /// What evidence must name to count as this app's. A debug credential is named as its installs store it.
    package func identities(on platform: Platform, at now: Timestamp) -> Set<String> {
        switch platform {
        case .apple: Set(apple?.appIDs ?? [])
        case .android: Set(android.map { android in android.certificates.map { android.package + " " + $0.hex } } ?? [])
        case .web: Set(web?.origins ?? [])
        case .debug: Set(debug.filter { now < $0.expires }.map(\.sha256.base64URL))
        case .unattested: takesUnattested ? [name] : []
        }
    }

    /// The key that the app lacks, without which none of its installs has this fact.
    func missingKey(for fact: Fact, on platform: Platform) -> String? {
        switch (platform, fact) {
        case (.apple, .fraudMetric): apple?.fraudMetric == nil ? "fraud_metric" : nil
        case (.apple, .deviceChecked): apple?.deviceCheck == nil ? "device_check" : nil
        case (.android, .deviceChecked): android?.recallBit == nil ? "device_recall" : nil
        case (.android, _): Fact.fromPlay.contains(fact) && android?.readsVerdicts != true ? "service_account" : nil
        default: nil
        }
    }
}

extension App.Android {
    package var readsVerdicts: Bool { credentials != nil || classicKeys != nil }
}

extension Facts {
    /// Whether the install can attest again once it has enrolled. On Android only Play can do that.
    package func canRenewEvidence(on platform: Platform) -> Bool {
        platform == .android ? Fact.fromPlay.contains { !self[$0].isEmpty } : platform != .unattested
    }
}
