import AppAttest
import Gateway
import Policy

/// The roots and keys for App Attest.
package struct AppleSetup: PlatformSetup {
    let attestations: AttestationVerifier
    /// For the fraud metric, by app.
    private(set) var credentials: [String: AppleCredentials] = [:]
    private(set) var deviceCheckCredentials: [String: AppleCredentials] = [:]

    package init(_ policy: Policy, files: inout FileLoader) {
        let oldestReceipt = policy.apps.compactMap(\.apple?.receiptMaxAge).max() ?? .minutes(5)
        let roots = files.roots(policy.vendors.appleAttestationRoots) ?? AppleRoots.attestation
        let receiptRoots = files.roots(policy.vendors.appleReceiptRoots) ?? AppleRoots.receipt
        attestations = AttestationVerifier(
            roots: roots + files.extraRoots(policy.extraRoots.apple),
            receipts: ReceiptVerifier(
                roots: receiptRoots + files.extraRoots(policy.extraRoots.appleReceipts), maximumAge: oldestReceipt))
        for app in policy.apps {
            credentials[app.name] = app.apple?.fraudMetric.flatMap { AppleCredentials($0.key, files: &files) }
            deviceCheckCredentials[app.name] = app.apple?.deviceCheck.flatMap {
                AppleCredentials($0.key, files: &files)
            }
        }
    }

    package func adapter(_ dependencies: PlatformDependencies) -> any PlatformAdapter {
        AppleAdapter(self, dependencies)
    }
}
