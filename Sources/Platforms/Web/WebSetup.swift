import Gateway
import Policy
import Primitives

/// Browsers need nothing beyond the policy.
package struct WebSetup: PlatformSetup {
    /// Cloudflare's secrets for tests, which pass, fail or say "spent" whatever the visitor is.
    private static let testSecrets: [String] = ["1", "2", "3"].map { $0 + "x0000000000000000000000000000000AA" }

    package init(_ policy: Policy, files: inout FileLoader) {}

    package static func warnings(about policy: Policy, at now: Timestamp) -> [String] {
        policy.apps.filter { testSecrets.contains($0.web?.turnstileSecret ?? "") }.map {
            "\($0.name) has one of Turnstile's test secrets, which checks no visitor"
        }
    }

    package func adapter(_ dependencies: PlatformDependencies) -> any PlatformAdapter { WebAdapter(dependencies) }
}
