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
            let (configuration, unchecked) = try checkWithoutSecrets(path)
            if let file = configuration.policy.candidate { _ = try PolicyReader().policyWithoutSecrets(at: file.path) }
            for value in unchecked { say("not checked: \(value)") }
            guard report(on: configuration, at: path) else { throw Failed() }
            return
        }
        let configuration: Configuration
        do { configuration = try Configuration(Policy(path: path), makingKey: false) } catch let error as PolicyError {
            complain("\(error)")
            if (try? checkWithoutSecrets(path)) != nil {
                say("Only variables or files are lacking. Where they are kept out on purpose, add --no-secrets.")
            }
            throw Failed()
        }
        if let file = configuration.policy.candidate { _ = try Candidate(Policy(path: file.path)) }
        let isSound = report(on: configuration, at: path)
        let probes = arguments.has("connect") ? try await configuration.probe(on: EventLoop()) : []
        for probe in probes {
            say(probe.status.rawValue.padded(to: 9) + probe.subject + (probe.detail.isEmpty ? "" : ": " + probe.detail))
        }
        if !isSound || probes.contains(where: { $0.status == .failed }) { throw Failed() }
    }

    private static func checkWithoutSecrets(_ path: String) throws -> (Configuration, [UncheckedValue]) {
        let reader = PolicyReader()
        let loaded = try reader.policyWithoutSecrets(at: path)
        let files = reader.files(excusing: loaded.unchecked)
        return (try Configuration(loaded.policy, makingKey: false, files: files), loaded.unchecked)
    }

    /// False if a certificate does not hold. That fails the check, though `serve` would start.
    private static func report(on configuration: Configuration, at path: String) -> Bool {
        let (policy, certificates) = (configuration.policy, configuration.certificates)
        for warning in policy.warnings(at: .now) + certificates.compactMap({ $0.warning(at: .now) }) {
            complain("warning: \(warning)")
        }
        let faults = certificates.compactMap { $0.fault(at: .now) }
        for fault in faults { complain(fault) }
        guard faults.isEmpty else { return false }
        say(
            "\(path) is valid: apps \(policy.apps.count), routes \(policy.routes.all.count), tiers \(policy.tiers.names.joined(separator: " > "))"
        )
        return true
    }
}
