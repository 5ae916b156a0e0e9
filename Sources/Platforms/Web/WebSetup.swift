import Gateway
import Policy
import Primitives

/// Browsers need nothing beyond the policy.
package struct WebSetup: PlatformSetup {

    package init(_ policy: Policy, files: inout FileLoader) {}

    package static func warnings(about policy: Policy, at now: Timestamp) -> [String] {
        policy.apps.filter { TurnstileService.testSecrets.contains($0.web?.turnstileSecret ?? "") }.map {
            "\($0.name) has " + TurnstileService.testSecretFault
        }
    }

    package func adapter(_ dependencies: PlatformDependencies) -> any PlatformAdapter { WebAdapter(dependencies) }
}
