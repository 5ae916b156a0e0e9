import AttestGateKit
import HTTP
import Net
import Primitives
import Simulator

/// The Swift bridge on a simulated phone, behind a loopback port, as clients/bridge/tests/BridgeServer.kt is for Kotlin.
actor BridgeServer {
    private let simulation: Simulation
    private var server: HTTPServer?
    private var bridge: AttestGateBridge?
    private var calls: [String] = []

    init(_ simulation: Simulation) { self.simulation = simulation }

    /// Gives the `port`, where it answers until the process ends.
    nonisolated func start() async throws -> Fields {
        let loop = try EventLoop()
        let server = try await HTTPServer.local(on: loop) { exchange in
            let form = try await exchange.readBody(limit: 1 << 20, until: loop.now + .seconds(10))
            let answer = try await self.answer(String(exchange.request.path.text.dropFirst()), form.text)
            let pairs = answer.map { "\($0)=\($1.addingPercentEncoding(withAllowedCharacters: .alphanumerics) ?? "")" }
            await exchange.send(Response(status: 200, type: "text/plain", body: pairs.joined(separator: "&").bytes))
        }
        await keep(server)
        return ["port": String(server.endpoint.port)]
    }

    private func keep(_ server: HTTPServer) { self.server = server }

    private func answer(_ method: String, _ form: String) async throws -> Fields {
        switch method {
        case "phone":
            let phone = SimulatedPhone(simulation)
            calls = []
            bridge = AttestGateBridge { configuration, _ in Self.launch(configuration, on: phone) }
            return [:]
        case "log": return ["calls": calls.joined(separator: "\n")]
        default:
            calls.append("/\(method) \(form)")
            var fields = Fields()
            let query = URLComponents(string: "?" + form.replacingOccurrences(of: "+", with: "%20"))
            for item in query?.queryItems ?? [] { fields[item.name] = item.value ?? "" }
            return try await bridge?.call(method, fields) ?? [:]
        }
    }

    private static func launch(_ configuration: AttestGateConfiguration, on phone: SimulatedPhone) -> AttestGate {
        var configuration = configuration
        configuration.bundleID = Simulation.package
        configuration.appVersion = "1"
        var platform = AttestGatePlatform(
            appAttest: phone, keys: phone, storage: phone, http: FaultyNetwork(phone: phone), time: phone)
        platform.sealing = SimulatedSealing()
        let gate = AttestGate(configuration, platform: platform)
        Task { await gate.start() }
        return gate
    }
}
