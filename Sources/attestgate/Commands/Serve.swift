import Gateway
import HTTP
import Net
import Policy
import Primitives
import Server

extension Command {
    static let serve: Command = Command(
        name: "serve", summary: "Run the gateway. SIGHUP reloads; SIGTERM drains",
        options: [
            .policy,
            Option(
                "candidate", "FILE",
                "A policy that judges the same traffic and changes nothing, in place of `candidate`"),
            Option("watch", nil, "Reload when the policy, or any file that it names, changes"),
        ]
    ) { arguments in
        let path = try arguments.required("policy")
        let candidatePath = arguments["candidate"]
        let log = try Log { try File.standardOutput.write($0) }
        let reader = PolicyReader()
        let policy = try reader.policy(at: path)
        let candidate = Candidate(path: candidatePath ?? policy.candidate?.path, log: log, reader: reader)
        let configuration = try Configuration(policy, candidate: candidate, makingKey: true, files: reader.files())
        let watcher = arguments.has("watch") ? PolicyWatcher(after: reader, log: log) : nil
        Listener.raiseDescriptorLimit()
        let mayUseIOURing = environmentVariable("ATTESTGATE_IO_URING") != "off"
        let workers = configuration.policy.workers ?? EventLoop.availableCores
        let loops = try (0..<workers).map { _ in try EventLoop(mayUseIOURing: mayUseIOURing) }
        let signals = try await ProcessSignal.stream(on: loops[0])
        let gateway = try await GatewayServer(configuration, loops: loops, log: log)
        // Only to a person, since a log must not hold the token.
        if File.standardError.isTerminal, let link = gateway.consoleLink { complain("Console: \(link)") }
        if let watcher {
            await watcher.run(until: signals) {
                await gateway.reload(path: path, candidatePath: candidatePath, reader: $0)
            }
        } else {
            for await signal in signals {
                guard signal == .reload else { break }
                await gateway.reload(path: path, candidatePath: candidatePath)
            }
        }
        await gateway.drain()
        await log.flush(on: loops[0])
    }
}

/// Waits for SIGTERM or SIGINT.
func untilTerminated(on loop: EventLoop) async throws {
    for await signal in try await ProcessSignal.stream(on: loop) where signal == .terminate { return }
}
