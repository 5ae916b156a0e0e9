import Gateway
import HTTP
import Net
import Policy
import Primitives

/// A running gateway with its listeners.
package final class GatewayServer: Sendable {
    /// For the latest requests on SQLite, once `drain.timeout` is used up.
    private static let lastGrace: TimeSpan = .milliseconds(500)

    package let runtime: GatewayRuntime
    private let main: HTTPServer
    private let forwardAuth: [HTTPServer]
    private let admin: HTTPServer?

    package var endpoint: HostPort { main.endpoint }
    package var adminEndpoint: HostPort? { admin?.endpoint }
    /// With the token in it, where the gateway made one.
    package var consoleLink: String? { adminEndpoint.flatMap { runtime.configuration.consoleToken?.link(to: $0) } }
    package var decisionEndpoints: [HostPort] { forwardAuth.map(\.endpoint) }

    /// Binds the ports, opens the store and starts serving. Nothing is left open if that fails.
    package init(
        _ configuration: Configuration, loops: [EventLoop], log: Log, environment: Environment = Environment()
    ) async throws {
        let policy = configuration.policy
        let addresses = [policy.listen] + policy.forwardAuth.map(\.listen) + [policy.admin?.listen].compactMap { $0 }
        var listeners: [Listener] = []
        do {
            for address in addresses { listeners.append(try Listener(address)) }
            runtime = try await GatewayRuntime(configuration, loops: loops, log: log, environment: environment)
        } catch {
            for listener in listeners { listener.close() }
            throw error
        }

        main = try await HTTPServer(listeners[0], settings: configuration.server, handlers: runtime.handlers())
        var forwardAuth: [HTTPServer] = []
        for index in policy.forwardAuth.indices {
            let handlers = try await runtime.handlers(forwardAuthIndex: index)
            forwardAuth.append(
                try await HTTPServer(
                    listeners[1 + index], settings: configuration.forwardAuthServer, handlers: handlers))
        }
        self.forwardAuth = forwardAuth
        if policy.admin != nil, let listener = listeners.last {
            let handler = try await runtime.adminHandler(main: main)
            admin = try await HTTPServer(listener, settings: configuration.adminServer, handlers: [handler])
        } else {
            admin = nil
        }
        try await runtime.startJobs()
        let usesIOURing = try await loops[0].run { loops[0].usesIOURing }
        log.event(
            "listening",
            [
                "address": endpoint.description, "admin": adminEndpoint?.description, "workers": loops.count,
                "version": attestgateVersion, "io_uring": usesIOURing, "replica": runtime.services.fleet.id,
                "policy": policy.digest,
                "forward_auth": forwardAuth.isEmpty ? nil : decisionEndpoints.map(\.description),
            ])
    }

    /// Reads the policy anew. If it is faulty, the one in force stays. Not for a loop's thread, since it reads files.
    @discardableResult
    package func reload(path: String, candidatePath: String? = nil, reader: PolicyReader = PolicyReader()) async -> Bool
    {
        await runtime.reload(path: path, candidatePath: candidatePath, reader: reader) { next in
            await main.update(next.server)
            for server in forwardAuth { await server.update(next.forwardAuthServer) }
            await admin?.update(next.adminServer)
        }
    }

    /// Fails readiness, gives load balancers time to notice, and lets work in flight finish by the deadline.
    package func drain() async {
        runtime.services.isDraining.store(true, ordering: .relaxed)
        runtime.services.log.event("draining", [:])
        let timing = runtime.configuration.policy.drain
        if admin != nil { try? await runtime.loops[0].use { await $0.state.loop.sleep(timing.delay) } }
        guard case .sqlite = runtime.configuration.policy.store else { return await stop(grace: timing.timeout) }
        // Nothing else can serve from this store, so the ports stay open for as long as there is anything to wait for.
        let left = await runtime.awaitLull(for: timing.timeout)
        await stop(grace: max(left, min(timing.timeout, Self.lastGrace)), cuttingStreams: true)
    }

    package func stop(grace: TimeSpan = .zero, cuttingStreams: Bool = false) async {
        let cutter = cuttingStreams ? Task { await runtime.cutStreams() } : nil
        await withDiscardingTaskGroup { group in
            for server in [main] + forwardAuth { group.addTask { await server.shutDown(grace: grace) } }
        }
        cutter?.cancel()
        await admin?.shutDown()
        await runtime.stop()
    }
}
