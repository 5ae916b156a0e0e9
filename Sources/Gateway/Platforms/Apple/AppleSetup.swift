import AppAttest
import Policy

/// The roots and keys for App Attest.
package struct AppleSetup: PlatformSetup {
    let attestations: AttestationVerifier
    /// For the fraud metric, by app.
    private(set) var credentials: [String: AppleCredentials] = [:]

    package init(_ policy: Policy, files: inout FileLoader) {
        let oldestReceipt = policy.apps.compactMap(\.apple?.receiptMaxAge).max() ?? .minutes(5)
        attestations = AttestationVerifier(
            roots: files.roots(policy.vendors.appleAttestationRoots) ?? AppleRoots.attestation,
            receipts: ReceiptVerifier(
                roots: files.roots(policy.vendors.appleReceiptRoots) ?? AppleRoots.receipt, maximumAge: oldestReceipt))
        for app in policy.apps {
            guard let metric = app.apple?.fraudMetric, let key = files.p256Key(metric.key) else { continue }
            credentials[app.name] = AppleCredentials(metric, key: key, origin: policy.vendors.appleFraudURL?.origin)
        }
    }

    package func adapter(_ dependencies: PlatformDependencies) -> any PlatformAdapter {
        AppleAdapter(self, dependencies)
    }
}
