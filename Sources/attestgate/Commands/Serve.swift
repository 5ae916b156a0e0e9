import Gateway
import HTTP
import Net
import Policy
import Primitives
import Server

extension Command {
    static let serve: Command = Command(
        name: "serve", summary: "Run the gateway. SIGHUP reloads; SIGTERM drains",
        options: [.policy, Option("candidate", "FILE", "A policy that judges the same traffic and changes nothing")]
    ) { arguments in
        let path = try arguments.required("policy")
        let candidatePath = arguments["candidate"]
        let log = try Log { try? File.standardOutput.write($0) }
        let configuration = try Configuration(
            Policy(path: path), candidate: Candidate(path: candidatePath, log: log), makingKey: true)
        Listener.raiseDescriptorLimit()
        let loops = try (0..<(configuration.policy.workers ?? EventLoop.availableCores)).map { _ in try EventLoop() }
        let signals = try await ProcessSignal.stream(on: loops[0])
        let gateway = try await GatewayServer(configuration, loops: loops, log: log)
        for await signal in signals {
            guard signal == .reload else { break }
            await gateway.reload(path: path, candidatePath: candidatePath)
        }
        await gateway.drain()
        await log.flush(on: loops[0])
    }

    static let check: Command = Command(
        name: "check", summary: "Validate a policy, and the files that it names",
        options: [
            .policy, Option("connect", nil, "Also try the store, the upstreams, the vendor credentials and any HSM"),
        ]
    ) { arguments in
        let path = try arguments.required("policy")
        let policy = try Policy(path: path)
        let configuration = try Configuration(policy, makingKey: false)
        for warning in policy.warnings(at: .now) { complain("warning: \(warning)") }
        say(
            "\(path) is valid: apps \(policy.apps.count), routes \(policy.routes.all.count), tiers \(policy.tiers.names.joined(separator: " > "))"
        )
        guard arguments.has("connect") else { return }
        let probes = try await configuration.probe(on: EventLoop())
        for probe in probes {
            say(probe.status.rawValue.padded(to: 9) + probe.subject + (probe.detail.isEmpty ? "" : ": " + probe.detail))
        }
        if probes.contains(where: { $0.status == .failed }) { throw Failed() }
    }
}

/// Waits for SIGTERM or SIGINT.
func untilTerminated(on loop: EventLoop) async throws {
    for await signal in try await ProcessSignal.stream(on: loop) where signal == .terminate { return }
}
