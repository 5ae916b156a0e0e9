// The pods compile this in one module with the library's sources.
#if canImport(AttestGateKit)
    import AttestGateKit
#endif

/// The Swift library as React Native and Flutter call it. README.md beside this file has the methods.
actor AttestGateBridge {
    typealias Fields = [String: String]
    typealias Start = @Sendable (AttestGateConfiguration, _ accessGroup: String?) -> AttestGate

    /// One request, for as long as the library works on it. It and the script take turns to wait for each other.
    private struct PendingRequest {
        let task: Task<Void, Never>
        let startedAt: Date
        var script: CheckedContinuation<Fields, Never>?
        var library: CheckedContinuation<Fields, any Error>?
    }

    /// A call that the scripts never make, or a setting that is no URL.
    struct Misuse: Error { let method: String }

    #if canImport(DeviceCheck)
        /// It outlives a reloaded script.
        static let shared: AttestGateBridge = AttestGateBridge { AttestGate.start($0, accessGroup: $1) }
    #endif
    /// A script that is reloaded never finishes its requests, and an attested one holds up the next.
    private static let replyTimeoutNanoseconds: UInt64 = 120_000_000_000
    private static let maximumRequests: Int = 1024

    private let start: Start
    private let events: RecentEvents = RecentEvents()
    private var gate: AttestGate?
    private var requests: [String: PendingRequest] = [:]

    init(start: @escaping Start) { self.start = start }

    func call(_ method: String, _ fields: Fields) async throws -> Fields {
        guard method != "start" else {
            let after = await events.count
            if gate == nil {
                var configuration = try Self.configuration(fields)
                configuration.onEvent = events.listener()
                gate = start(configuration, fields["accessGroup"])
            }
            return ["number": String(after)]
        }
        guard let gate else { throw Misuse(method: method) }
        let id = fields["id"] ?? ""
        switch method {
        case "prepare": return await begin(try Self.request(fields), as: id, on: gate)
        case "resolve": return await resolve(id, with: fields)
        case "finish": finish(id)
        case "locate": return ["url": fields["url"].flatMap { URL(string: $0) }?.absoluteString ?? ""]
        case "headers": return try await Self.headers(fields, from: gate)
        case "grant": return try await Self.grant(fields, from: gate)
        case "installId": return await gate.installID.map { ["id": $0] } ?? [:]
        case "state": return await Self.state(of: gate, otherThan: fields)
        case "event": return await events.first(after: Int(fields["number"] ?? "") ?? 0)
        case "setUser": await gate.setUser(fields["user"])
        case "setEnabled": await gate.setEnabled(fields["enabled"] == "true")
        case "retryNow": await gate.retryNow()
        case "reset": do { try await gate.reset() } catch { return Self.describe(error) }
        case "showRemedy": return ["repaired": "false"]
        default: throw Misuse(method: method)
        }
        return [:]
    }

    // MARK: Requests

    private func begin(_ request: AttestGateRequest, as id: String, on gate: AttestGate) async -> Fields {
        finish(id)
        if requests.count >= Self.maximumRequests,
            let oldest = requests.min(by: { $0.value.startedAt < $1.value.startedAt })
        {
            finish(oldest.key)
        }
        return await withCheckedContinuation { script in
            let task = Task { finish(id, with: await perform(request, as: id, on: gate)) }
            requests[id] = PendingRequest(task: task, startedAt: Date(), script: script)
        }
    }

    /// Through `perform`, because only that keeps assertions in order.
    private nonisolated func perform(_ request: AttestGateRequest, as id: String, on gate: AttestGate) async -> Fields {
        do {
            _ = try await gate.perform(request) { headers in
                try await refusal(ofSending: id, with: headers)
            } refusal: { reply in
                AttestGateRefusal { reply[$0.lowercased()] }
            }
            return ["deliver": "true"]
        } catch { return Self.describe(error) }
    }

    /// Hands the headers to the script. Throws when it finishes the request instead of reporting a refusal.
    private func refusal(ofSending id: String, with headers: Fields) async throws -> Fields {
        guard let script = requests[id]?.script.take() else { throw CancellationError() }
        let timer = Task {
            try await Task.sleep(nanoseconds: Self.replyTimeoutNanoseconds)
            finish(id)
        }
        defer { timer.cancel() }
        return try await withCheckedThrowingContinuation { library in
            requests[id]?.library = library
            script.resume(returning: headers)
        }
    }

    private func resolve(_ id: String, with reply: Fields) async -> Fields {
        guard let library = requests[id]?.library.take() else {
            let refusal = AttestGateRefusal { reply[$0.lowercased()] }
            return refusal.map(Self.fields) ?? ["deliver": "true"]
        }
        return await withCheckedContinuation { script in
            requests[id]?.script = script
            library.resume(returning: reply)
        }
    }

    private func finish(_ id: String, with answer: Fields = ["error": "cancelled"]) {
        guard let pending = requests.removeValue(forKey: id) else { return }
        pending.task.cancel()
        pending.library?.resume(throwing: CancellationError())
        pending.script?.resume(returning: answer)
    }
}

/// The latest events, numbered, so that each script can read them at its own pace.
private actor RecentEvents {
    private static let capacity: Int = 256

    private(set) var count: Int = 0
    private var kept: [AttestGateEvent] = []
    private var readers: [CheckedContinuation<Void, Never>] = []

    /// The library calls it on any thread. The stream keeps the order.
    nonisolated func listener() -> @Sendable (AttestGateEvent) -> Void {
        let (stream, sink) = AsyncStream.makeStream(
            of: AttestGateEvent.self, bufferingPolicy: .bufferingNewest(Self.capacity))
        Task { for await event in stream { await add(event) } }
        return { sink.yield($0) }
    }

    func first(after number: Int) async -> [String: String] {
        while count <= number { await withCheckedContinuation { readers.append($0) } }
        let unread = kept.suffix(count - number)
        let event = unread[unread.startIndex]
        var fields = ["number": String(count - unread.count + 1), "kind": event.kind.rawValue]
        fields["detail"] = event.detail
        fields["durationMillis"] = milliseconds(event.duration)
        return fields
    }

    private func add(_ event: AttestGateEvent) {
        count += 1
        kept.append(event)
        if kept.count > Self.capacity { kept.removeFirst() }
        for reader in readers { reader.resume() }
        readers = []
    }
}

private func milliseconds(_ seconds: TimeInterval) -> String { String(Int(seconds * 1000)) }

extension AttestGateBridge {
    /// A request that cannot be resent is never sealed, so the library need not see its reply.
    private static func headers(_ fields: Fields, from gate: AttestGate) async throws -> Fields {
        var request = try request(fields)
        request.canBeResent = false
        do {
            guard fields["reusable"] == "true" else { return try await gate.prepare(request).headers }
            return try await gate.headers(for: URLRequest(url: request.url), reusable: true)
        } catch { return describe(error) }
    }

    private static func grant(_ fields: Fields, from gate: AttestGate) async throws -> Fields {
        let described = try request(fields)
        var later = URLRequest(url: described.url)
        later.httpMethod = described.method
        let lifetime = fields["lifetimeSeconds"].flatMap { TimeInterval($0) }
        let uses = fields["uses"].flatMap { Int($0) } ?? 1
        do {
            guard let path = fields["file"] else {
                let hash = fields["bodySha256"].flatMap { Data(base64Encoded: $0) }
                return try await gate.grant(for: later, bodySHA256: hash, lifetime: lifetime, uses: uses)
            }
            guard FileManager.default.isReadableFile(atPath: path) else { return ["error": "file_unreadable"] }
            return try await gate.grant(
                for: later, fromFile: URL(fileURLWithPath: path), lifetime: lifetime, uses: uses)
        } catch { return describe(error) }
    }

    private static func state(of gate: AttestGate, otherThan known: Fields) async -> Fields {
        await gate.states().map { describe($0) }.first { $0 != known } ?? known
    }

    private static func describe(_ state: AttestGateState) -> Fields {
        switch state {
        case .idle: ["state": "idle"]
        case .enrolling: ["state": "enrolling"]
        case .renewing: ["state": "renewing"]
        case .waiting(let seconds): ["state": "waiting", "waitMillis": milliseconds(seconds)]
        case .ready(let tier): ["state": "ready", "tier": tier ?? ""]
        // A state keeps only the text of the transport's error.
        case .failed(.failed(let detail)) where detail.contains("URLError"):
            ["state": "failed", "error": "network", "detail": detail]
        case .failed(let error): describe(error).merging(["state": "failed"]) { $1 }
        }
    }

    private static func request(_ fields: Fields) throws -> AttestGateRequest {
        guard let method = fields["method"], let url = fields["url"].flatMap({ URL(string: $0) }) else {
            throw Misuse(method: "prepare")
        }
        var request = AttestGateRequest(
            method: method, url: url, body: fields["rh"].map { .requestHash($0) } ?? .unsigned)
        request.isAttested = fields["attested"] == "true"
        request.isSafeToRepeat = fields["safeToRepeat"] == "true"
        request.canBeResent = fields["canBeResent"] == "true"
        return request
    }

    private static func configuration(_ settings: Fields) throws -> AttestGateConfiguration {
        guard let gateway = settings["gateway"].flatMap({ URL(string: $0) }) else { throw Misuse(method: "start") }
        var configuration = AttestGateConfiguration(gatewayURL: gateway)
        for (name, value) in settings {
            let lines = value.split(separator: "\n").map(String.init)
            switch (name, Double(value)) {
            case ("otherOrigins", _): configuration.otherOrigins = lines.compactMap { URL(string: $0) }
            case ("pathsThatNeverWait", _): configuration.pathsThatNeverWait = lines
            case ("user", _): configuration.user = value.isEmpty ? nil : value
            case ("enabled", _): configuration.isEnabled = value == "true"
            case ("requiresToken", _): configuration.requiresToken = value == "true"
            case ("returnsUpstreamErrors", _): configuration.returnsUpstreamErrors = value == "true"
            case ("tokenWaitMillis", let number?): configuration.tokenWait = number / 1000
            case ("timeoutMillis", let number?): configuration.timeout = number / 1000
            case ("retryBudget", let number?): configuration.retryBudget = Int(exactly: number)
            #if DEBUG || targetEnvironment(simulator)
                case ("debugCredential", _): configuration.debugCredential = value
            #endif
            default: break
            }
        }
        return configuration
    }

    private static func fields(of refusal: AttestGateRefusal) -> Fields {
        var fields = ["error": refusal.code, "action": refusal.action]
        fields["requestId"] = refusal.requestID
        fields["retryAfterMillis"] = refusal.retryAfter.map(milliseconds)
        return fields
    }

    private static func describe(_ error: any Error) -> Fields {
        switch error {
        case AttestGateError.refused(let refusal), AttestGateError.stepUpRequired(let refusal): fields(of: refusal)
        case let upgrade as AttestGateUpgradeRequired: fields(of: upgrade.refusal)
        case AttestGateError.unavailable(let reason): ["error": reason]
        case AttestGateError.needsApp: ["error": "needs_app"]
        case AttestGateError.timedOut: ["error": "timeout"]
        case AttestGateError.failed(let detail): ["error": "keystore", "detail": detail]
        case is CancellationError: ["error": "cancelled"]
        default: ["error": "network", "detail": "\(error)"]
        }
    }
}
