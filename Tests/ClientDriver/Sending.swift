import AttestGateKit
import Primitives

/// One `send` command.
@MainActor struct Sending {
    let gate: AttestGate
    let network: FaultyNetwork
    let command: Fields

    func outcome() async -> Fields {
        network.phone.note("caller")
        do { return try await send() } catch { return ["error": Self.name(of: error)] }
    }

    private static func name(of error: any Error) -> String {
        switch error {
        case AttestGateError.refused(let refusal): "refused \(refusal.code)"
        case AttestGateError.unavailable(let reason): "unavailable \(reason)"
        case AttestGateError.stepUpRequired: "step_up"
        case AttestGateError.timedOut: "timeout"
        case AttestGateError.needsApp: "needs_app"
        case AttestGateError.failed: "device"
        case is AttestGateUpgradeRequired: "upgrade"
        case is CancellationError: "cancelled"
        case let failure as URLError: failure.code == .notConnectedToInternet ? "offline" : "network"
        default: "unexpected \(error)"
        }
    }

    private func send() async throws -> Fields {
        var request = URLRequest(url: URL(string: command["url"]!)!)
        request.httpMethod = command["method"]
        if command["bare"] != "1" { request.setValue("Bearer user", forHTTPHeaderField: "Authorization") }
        let file = command["file"].map { URL(fileURLWithPath: $0) }
        let isAttested = command["attested"] == "1"
        switch (command["body"], file) {
        case ("bytes", let file?): request.httpBody = try Data(contentsOf: file)
        case ("stream", let file?): request.httpBodyStream = InputStream(url: file)
        default: break
        }
        let apart = command["body"] == "file" ? file : nil
        let reply: (Data, HTTPURLResponse)
        switch (command["via"], apart) {
        case ("headers", _): return try await gate.headers(for: request)
        case ("token", _): return try await gate.headers(for: request, reusable: true)
        case ("grant", let file?): return try await gate.grant(for: request, fromFile: file)
        case ("grant", nil):
            let uses = command["uses"].flatMap { Int($0) } ?? 1
            return try await gate.grant(for: request, lifetime: command["lifetime"].flatMap { Double($0) }, uses: uses)
        case ("core", _): reply = try await sendThroughCore(request, file: apart, isAttested: isAttested)
        case ("interceptors", _): reply = try await sendThroughInterceptors(request)
        case (_, let file?): reply = try await gate.upload(for: request, fromFile: file, attested: isAttested)
        default: reply = try await gate.data(for: request, attested: isAttested, safeToRepeat: command["safe"] == "1")
        }
        return ["status": String(reply.1.statusCode), "body": String(decoding: reply.0, as: UTF8.self)]
    }

    /// With `twice`, the stack beneath sends the same bytes again, as some do when a connection drops.
    private func sendThroughInterceptors(_ request: URLRequest) async throws -> (Data, HTTPURLResponse) {

        let sendsTwice = command["twice"] == "1"
        let signing = AttestGateSigningInterceptor(gate, session: network.session)
        return try await AttestGateGatingInterceptor(gate).intercept(request) { request in
            try await signing.intercept(request) { signed in
                if sendsTwice { _ = try await network.send(signed) }
                return try await network.send(signed)
            }
        }
    }

    /// As another HTTP stack would, or with `rh` a bridge that keeps the body to itself.
    private func sendThroughCore(_ request: URLRequest, file: URL?, isAttested: Bool) async throws -> (
        Data, HTTPURLResponse
    ) {
        var outgoing = AttestGateRequest(
            request, body: command["rh"].map { .requestHash($0) } ?? file.map { .file($0) }, session: network.session)!
        outgoing.isAttested = isAttested
        var resend: AttestGateResend?
        while true {
            let prepared = try await gate.prepare(outgoing, after: resend)
            var signed = request
            if let file { signed.httpBody = try Data(contentsOf: file) }
            for (name, value) in prepared.headers { signed.setValue(value, forHTTPHeaderField: name) }
            let reply = try await network.send(signed)
            guard let refusal = AttestGateRefusal(header: reply.1.value(forHTTPHeaderField:)) else { return reply }
            switch await gate.resolve(refusal, for: prepared) {
            case .resend(let next): resend = next
            case .deliver: return reply
            case .fail(let error): throw error
            }
        }
    }
}
