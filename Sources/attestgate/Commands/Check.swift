import Gateway
import Net
import Policy
import Primitives
import Server

extension Command {
    static let check: Command = Command(
        name: "check", summary: "Validate a policy, and the files that it names",
        options: [
            .policy, Option("connect", nil, "Also try the store, the upstreams, the vendor credentials and any HSM"),
            Option("no-secrets", nil, "For a pipeline: list absent variables, secrets and keys, and check all else"),
        ]
    ) { arguments in
        let path = try arguments.required("policy")
        guard !arguments.has("no-secrets") else {
            guard !arguments.has("connect") else {
                throw UsageError("--connect needs the secrets; leave one option out")
            }
            let loaded = try checkWithoutSecrets(path)
            for value in loaded.unchecked { say("not checked: \(value)") }
            return report(valid: loaded.policy, at: path)
        }
        let configuration: Configuration
        do { configuration = try Configuration(Policy(path: path), makingKey: false) } catch let error as PolicyError {
            complain("\(error)")
            if (try? checkWithoutSecrets(path)) != nil {
                say("Only variables or files are lacking. Where they are kept out on purpose, add --no-secrets.")
            }
            throw Failed()
        }
        report(valid: configuration.policy, at: path)
        guard arguments.has("connect") else { return }
        let probes = try await configuration.probe(on: EventLoop())
        for probe in probes {
            say(probe.status.rawValue.padded(to: 9) + probe.subject + (probe.detail.isEmpty ? "" : ": " + probe.detail))
        }
        if probes.contains(where: { $0.status == .failed }) { throw Failed() }
    }

    private static func checkWithoutSecrets(_ path: String) throws -> Policy.Loaded {
        let reader = PolicyReader()
        let loaded = try reader.policyWithoutSecrets(at: path)
        _ = try Configuration(loaded.policy, makingKey: false, files: reader.files(excusing: loaded.unchecked))
        return loaded
    }

    private static func report(valid policy: Policy, at path: String) {
        for warning in policy.warnings(at: .now) { complain("warning: \(warning)") }
        say(
            "\(path) is valid: apps \(policy.apps.count), routes \(policy.routes.all.count), tiers \(policy.tiers.names.joined(separator: " > "))"
        )
    }
}
