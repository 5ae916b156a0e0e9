import AttestGateKit
import Primitives
import Simulator

typealias Fields = [String: String]

/// Runs the Swift client for the shared scenarios, as clients/driver.md describes. It calls from the main actor.
@main @MainActor final class Driver {
    private let simulation: Simulation
    private var phone: SimulatedPhone
    private var apps: [(gate: AttestGate, network: FaultyNetwork)] = []
    private var sendings: [Task<Fields, Never>] = []

    static func main() async throws {
        DispatchQueue.main.setSpecific(key: SimulatedPhone.mainQueueKey, value: true)
        let driver = Driver(try Simulation(from: CommandLine.arguments[1]))
        let lines = AsyncStream<String> { sink in
            Thread.detachNewThread {
                while let line = readLine() { sink.yield(line) }
                sink.finish()
            }
        }
        let plain = CharacterSet(charactersIn: "abcdefghijklmnopqrstuvwxyz0123456789_")
        for await line in lines {
            var command = Fields()
            for item in URLComponents(string: "?" + line)?.queryItems ?? [] { command[item.name] = item.value }
            let reply = try await driver.obey(command).map {
                "\($0)=\($1.addingPercentEncoding(withAllowedCharacters: plain) ?? "")"
            }
            try FileHandle.standardOutput.write(contentsOf: Data((reply.joined(separator: "&") + "\n").utf8))
        }
    }

    init(_ simulation: Simulation) {
        self.simulation = simulation
        phone = SimulatedPhone(simulation)
    }

    private func obey(_ command: Fields) async throws -> Fields {
        let call = command["call"] ?? ""
        let id = Int(command["id"] ?? "") ?? 0
        switch command["do"] {
        case "phone":
            for app in apps { await app.gate.setEnabled(false) }
            phone = SimulatedPhone(simulation)
        case "device": phone.with { $0.kind = command["kind"]! }
        case "fail": phone.with { $0.faults[call] = .init(error: command["error"]!, times: Int(command["times"]!)!) }
        case "heal": phone.with { $0.faults = [:] }
        case "clock":
            phone.with { $0.skipped += Double(command["elapsed"]!)! }
            phone.with { $0.clockError += Double(command["date"]!)! }
        case "lose":
            if command["keys"] != "attest" { phone.with { $0.sessionKeys = [:] } }
            if command["keys"] != "session" { phone.with { $0.attestKeys = [:] } }
        case "log":
            return phone.with { inside in
                ["calls": inside.calls, "main": inside.callsOnMain, "events": inside.events].mapValues {
                    $0.joined(separator: " ")
                }
            }
        case "stored": return phone.with { $0.stored }.mapValues { String(decoding: $0, as: UTF8.self) }
        case "store": phone.with { $0.stored[command["name"]!] = command["value"].map { Data($0.utf8) } }
        case "launch":
            let network = FaultyNetwork(phone: phone, authorization: command["session_authorization"])
            var platform = AttestGatePlatform(appAttest: phone, keys: phone, storage: phone, http: network, time: phone)
            platform.sealing = SimulatedSealing()
            platform.softwareKeys = SimulatedSoftwareKeys(phone: phone)
            platform.statedDevice = AttestGateDevice(manufacturer: "Simulated", model: "Phone 1", osVersion: "16")
            apps.append((AttestGate(configuration(command), platform: platform), network))
            return ["app": String(apps.count - 1)]
        case "send":
            let app = apps[Int(command["app"]!)!]
            let sending = Sending(gate: app.gate, network: app.network, command: command)
            sendings.append(Task { await sending.outcome() })
            return ["id": String(sendings.count - 1)]
        case "bridge": return try await BridgeServer(simulation).start()
        case "cancel": sendings[id].cancel()
        case "result": return await sendings[id].value
        default: return try await control(apps[Int(command["app"]!)!].gate, command)
        }
        return [:]
    }

    private func control(_ gate: AttestGate, _ command: Fields) async throws -> Fields {
        switch command["do"] {
        case "start": await gate.start()
        case "reset": try await gate.reset()
        case "user": await gate.setUser(command["user"])
        case "enable": await gate.setEnabled(command["on"] == "1")
        case "retry_now": await gate.retryNow()
        case "install_id": return await gate.installID.map { ["install": $0] } ?? [:]
        case "watch":
            let states = await gate.states()
            Task { [phone] in
                for await state in states { phone.with { $0.events.append("state:\(Self.name(of: state))") } }
            }
        case "state":
            let state = await gate.state
            guard case .ready(let tier?) = state else { return ["state": Self.name(of: state)] }
            return ["state": "ready", "tier": tier]
        default: throw Malformed("unknown command \(command)")
        }
        return [:]
    }

    private static func name(of state: AttestGateState) -> String { String("\(state)".prefix { $0 != "(" }) }

    private func configuration(_ options: Fields) -> AttestGateConfiguration {
        var configuration = AttestGateConfiguration(gatewayURL: URL(string: options["gateway"]!)!)
        configuration.bundleID = Simulation.package
        configuration.onEvent = { [phone] event in
            phone.with { $0.events.append("\(event.kind.rawValue):\(event.detail ?? "")") }
        }
        for (name, value) in options {
            switch name {
            case "user": configuration.user = value.isEmpty ? nil : value
            case "version": configuration.appVersion = value
            case "enabled": configuration.isEnabled = value == "1"
            case "requires_token": configuration.requiresToken = value == "1"
            case "token_wait": configuration.tokenWait = Double(value)!
            case "timeout": configuration.timeout = Double(value)!
            case "never_wait": configuration.pathsThatNeverWait = [value]
            case "retry_budget": configuration.retryBudget = Int(value)
            case "plain_errors": configuration.returnsUpstreamErrors = value == "1"
            case "signed_body": configuration.maximumSignedBody = Int(value)!
            case "in_order": configuration.sendsAssertionsInOrder = value == "1"
            case "extension": configuration.isExtension = value == "1"
            case "sign_every_request": configuration.scheme = .signEveryRequest(includingQuery: true)
            #if DEBUG
                case "debug_credential": configuration.debugCredential = value
            #endif
            default: break
            }
        }
        return configuration
    }
}
