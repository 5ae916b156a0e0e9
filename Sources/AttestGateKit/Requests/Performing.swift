extension AttestGate {
    /// `prepare` and `resolve` in a loop, for a stack that can send again. `send` adds the headers, sends once and
    /// follows no redirect. What it throws is passed on. Attested requests keep their order.
    public nonisolated func perform<Reply>(
        _ request: AttestGateRequest, after first: AttestGateResend? = nil,
        send: (_ headers: [String: String]) async throws -> Reply, refusal: (Reply) -> AttestGateRefusal?
    ) async throws -> Reply {
        var resend = first
        while true {
            let prepared = try await prepare(request, after: resend, keepingOrder: true)
            let reply =
                prepared.holdsLock
                ? try await assertions.unlocking { try await send(prepared.headers) } : try await send(prepared.headers)
            guard let refusal = refusal(reply) else { return reply }
            switch await resolve(refusal, for: prepared) {
            case .resend(let next): resend = next
            case .deliver: return reply
            case .fail(let error): throw error
            }
        }
    }
}
