import HTTP
import Net
import Policy
import Primitives

/// Judges requests that another proxy describes, in one dialect, and answers 200 or a refusal.
final class DecisionHandler: HTTPHandler {
    private let worker: Worker
    private let settings: Policy.ForwardAuth

    init(_ worker: Worker, _ settings: Policy.ForwardAuth) {
        self.worker = worker
        self.settings = settings
    }

    func handle(_ exchange: any Exchange) async {
        let described = Result { try request(describedBy: exchange.request) }
        let visit = worker.begin(exchange, judging: try? described.get())
        visit.isBehindOwnProxy = true
        visit.bringsBody =
            settings.bringsBody
            && visit.request.headers["x-envoy-auth-partial-body"]?.equalsIgnoringCase("true") != true
        do {
            try worker.takeSeat(visit)
            defer { worker.services.requests.release() }
            _ = try described.get()
            let admission = try await worker.admit(visit, to: worker.match(visit))
            var response = Response(status: 200)
            admission.addIdentity(to: &response.headers)
            // The proxy overwrites only the headers that it is given, so a client's own copy of any other would survive.
            for name in Admission.identityHeaders where response.headers[name] == nil { response.headers.add(name, "") }
            await worker.send(response, for: visit, as: visit.outcome)
        } catch {
            await refuse(visit, Refusal(error))
        }
        worker.record(visit)
    }

    func reject(_ exchange: any Exchange, for fault: HTTPFault) async {
        let visit = worker.begin(exchange)
        await refuse(visit, Refusal(fault))
        worker.record(visit)
    }

    /// The request that the proxy's own asks about.
    private func request(describedBy own: RequestHead) throws -> RequestHead {
        let headers = own.headers
        if let name = headers.pairs.map(\.name).first(where: Self.cannotBeRemoved) {
            throw Refusal(
                .requestMalformed, "identity_header", "the proxy cannot remove the client's \(name.clipped()) header")
        }
        guard settings.dialect != .envoy else { return own }
        let (methodName, targetName): (StaticString, StaticString) =
            settings.dialect == .nginx
            ? ("X-Original-Method", "X-Original-URI") : ("X-Forwarded-Method", "X-Forwarded-Uri")
        guard let method = try headers.single(methodName, else: .requestMalformed), method.isToken,
            let target = try headers.single(targetName, else: .requestMalformed), target.isOriginForm,
            let host = try headers.single("X-Forwarded-Host", else: .requestMalformed)
        else {
            throw Refusal(
                .requestMalformed, "dialect",
                "expected \(methodName), \(targetName) and X-Forwarded-Host from \(settings.dialect)")
        }
        var request = own
        request.method = method.text
        request.target = target
        request.headers.remove("host")
        request.headers.add("Host", bytes: host)
        return request
    }

    private static let knownNames: Set<String> = Set(
        Admission.identityHeaders.map { $0.description.lowercased() }
            + ["dpop", "evidence", "grant", "unavailable"].map { "x-attest-" + $0 })

    private static func cannotBeRemoved(_ name: String) -> Bool {
        name.bytes.withSpan { $0.isAttestHeader } && !knownNames.contains(name.lowercased())
    }

    private func refuse(_ visit: Visit, _ refusal: Refusal) async {
        var response = refusal.response(requestID: visit.id)
        if settings.dialect == .nginx {
            // nginx drops the body and turns every other status into 500; its configuration puts both back.
            response.headers.add("X-Attest-Refusal-Status", String(response.status))
            response.headers.add("X-Attest-Problem", bytes: response.body[...])
            response.status = 403
            response.body = []
        }
        // Envoy takes a 5xx for a failure of the service, which it can be told to let through.
        if settings.dialect == .envoy, response.status >= 500 { response.status = 403 }
        visit.refusal = refusal
        await worker.send(response, for: visit, as: .refused)
    }
}
