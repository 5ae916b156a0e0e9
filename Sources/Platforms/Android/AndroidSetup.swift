import Gateway
import KeyAttestation
import PlayIntegrity
import Policy

/// The roots and keys for key attestation and Play Integrity.
package struct AndroidSetup: PlatformSetup {
    /// How one app's integrity tokens can be read.
    struct PlayAccess: Sendable {
        let opener: ClassicTokenOpener?
        let credentials: GoogleCredentials.Source?
    }

    let chains: ChainVerifier
    /// Nil when no list applies.
    let revocationListURL: HTTPURL?
    /// By app.
    private(set) var play: [String: PlayAccess] = [:]

    package init(_ policy: Policy, files: inout FileLoader) {
        let roots =
            (files.roots(policy.vendors.googleRoots) ?? GoogleRoots.all) + files.extraRoots(policy.extraRoots.google)
        chains = ChainVerifier(roots: roots)
        // Google's list says nothing about chains under other roots.
        let trustsGoogle = roots.contains { GoogleRoots.all.map(\.publicKeyInfo).contains($0.publicKeyInfo) }
        let usualURL = trustsGoogle ? HTTPURL("https://android.googleapis.com/attestation/status") : nil
        let hasApps = policy.apps.contains { $0.android != nil }
        revocationListURL = hasApps ? policy.vendors.googleStatusURL ?? usualURL : nil
        for app in policy.apps {
            guard let android = app.android else { continue }
            play[app.name] = PlayAccess(
                opener: Self.opener(of: android, &files), credentials: Self.credentials(of: android, policy, &files))
        }
    }

    private static func opener(of android: App.Android, _ files: inout FileLoader) -> ClassicTokenOpener? {
        guard let keys = android.classicKeys else { return nil }
        return files.attempt(at: keys.position) {
            do {
                return try ClassicTokenOpener(decryptionKey: keys.decryption, verificationKey: keys.verification)
            } catch {
                throw OperatorError("\(error); copy both keys from the file that Play Console gives")
            }
        }
    }

    private static func credentials(of android: App.Android, _ policy: Policy, _ files: inout FileLoader)
        -> GoogleCredentials.Source?
    {
        switch android.credentials {
        case nil:
            return nil
        case .keyFile(let file):
            return files.read(file, fix: "give the service account's JSON key", GoogleCredentials.Source.init(keyFile:))
        case .metadataService:
            let usual = "http://" + (environmentVariable("GCE_METADATA_HOST") ?? "metadata.google.internal")
            return .metadataService(origin: policy.vendors.googleMetadataURL?.origin ?? usual)
        }
    }

    package func adapter(_ dependencies: PlatformDependencies) -> any PlatformAdapter {
        AndroidAdapter(self, dependencies)
    }
}
