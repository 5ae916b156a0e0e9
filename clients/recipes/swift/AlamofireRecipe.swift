import Alamofire
import AttestGateKit

/// For Alamofire 5.10 and later. It signs after every other adapter, also a request's own.
/// Call `validate()` on a `streamRequest`, or Alamofire does not ask about its refusals. Alamofire adapts neither a
/// download from resume data nor the answer to an `authenticate` challenge, so use a `Range` or `Authorization` header.
public nonisolated final class AttestGateAlamofireInterceptor: RequestInterceptor, EventMonitor, @unchecked Sendable {
    private typealias Completion = @Sendable (Result<URLRequest, any Error>) -> Void

    /// What is kept for a request until it finishes.
    private struct Progress {
        /// Whether a `LastAdapter` among the request's own does the signing.
        let signsLater: Bool
        var attempt: AttestGatePreparedRequest?
        var resend: AttestGateResend?
    }

    private struct LastAdapter: RequestInterceptor {
        let signer: AttestGateAlamofireInterceptor

        func adapt(_ urlRequest: URLRequest, using state: RequestAdapterState, completion: @escaping Completion) {
            signer.find(state, orFail: completion) { signer.sign(urlRequest, of: $0, in: state.session, completion) }
        }
    }

    private static let adaptsRequestLast: Bool = AFInfo.version.compare("5.11", options: .numeric) != .orderedAscending

    private let gate: AttestGate
    private let lock: NSLock = NSLock()
    private var progress: [UUID: Progress] = [:]

    /// A session that signs with `gate`. It follows no redirect, which would carry the token along.
    public static func session(
        signingWith gate: AttestGate, configuration: URLSessionConfiguration = URLSessionConfiguration.af.default,
        interceptor: (any RequestInterceptor)? = nil, serverTrustManager: ServerTrustManager? = nil,
        eventMonitors: [any EventMonitor] = []
    ) -> Session {
        let signer = AttestGateAlamofireInterceptor(gate)
        let own = interceptor.map { [$0] } ?? []
        return Session(
            configuration: configuration, interceptor: Interceptor(adapters: own + [signer], retriers: [signer] + own),
            serverTrustManager: serverTrustManager, redirectHandler: Redirector.doNotFollow,
            eventMonitors: eventMonitors + [signer])
    }

    /// Put it last among the session's adapters, first among its retriers, and also among its event monitors.
    public init(_ gate: AttestGate) { self.gate = gate }

    /// Signs one attempt, or sees that it is signed after the request's own adapters.
    public func adapt(
        _ urlRequest: URLRequest, using state: RequestAdapterState,
        completion: @escaping @Sendable (Result<URLRequest, any Error>) -> Void
    ) {
        find(state, orFail: completion) { [self] request in
            if let known = lock.withLock({ progress[request.id] }) {
                guard !known.signsLater else { return completion(.success(urlRequest)) }
                return sign(urlRequest, of: request, in: state.session, completion)
            }
            let signsLater = Self.adaptsRequestLast && request.interceptor != nil
            lock.withLock { progress[request.id] = Progress(signsLater: signsLater) }
            (request as? DataRequest)?.validate { _, response, _ in Self.validate(response) }
            (request as? DownloadRequest)?.validate { _, response, _ in Self.validate(response) }
            guard signsLater else { return sign(urlRequest, of: request, in: state.session, completion) }
            // Alamofire keeps only the lists of an `Interceptor` that it adds to, and so would lose a subclass's code.
            if let own = request.interceptor as? Interceptor, type(of: own) != Interceptor.self {
                _ = request.interceptor(own)
            }
            _ = request.interceptor(LastAdapter(signer: self))
            // This attempt's adapters are fixed, so it starts over. A retry would use up one of the app's own.
            state.session.cleanup(after: request)
            state.session.readyToPerform(request: request)
        }
    }

    /// Obeys a refusal.
    public func retry(
        _ request: Request, for session: Session, dueTo error: any Error,
        completion: @escaping @Sendable (RetryResult) -> Void
    ) {
        Task {
            switch await resolveRefusal(of: request) {
            case .resend: completion(.retry)
            case .deliver: completion(.doNotRetry)
            case .fail(let error): completion(.doNotRetryWithError(error))
            }
        }
    }

    /// Drops what was kept for the request.
    public func requestDidFinish(_ request: Request) { lock.withLock { progress[request.id] = nil } }

    /// Makes a refusal an error, so that Alamofire asks whether to retry. The API's own faults are for the app to judge.
    private static func validate(_ response: HTTPURLResponse) -> Result<Void, any Error> {
        guard let refusal = AttestGateRefusal(response), !refusal.code.hasPrefix("upstream_") else {
            return .success(())
        }
        return .failure(refusal)
    }

    private func find(
        _ state: RequestAdapterState, orFail completion: @escaping Completion,
        then work: @escaping @Sendable (Request) -> Void
    ) {
        state.session.withAllRequests { requests in
            guard let request = requests.first(where: { $0.id == state.requestID }), !request.isCancelled else {
                return completion(.failure(CancellationError()))
            }
            work(request)
        }
    }

    private func sign(_ urlRequest: URLRequest, of request: Request, in session: Session, _ done: @escaping Completion)
    {
        Task {
            do {
                guard var outgoing = AttestGateRequest(urlRequest, session: session.session) else {
                    return done(.success(urlRequest))
                }
                // An upload's body is not part of its URLRequest.
                switch try (request as? UploadRequest)?.upload.createUploadable() {
                case .data(let data): outgoing.body = .data(data)
                case .file(let file, _): outgoing.body = .file(file)
                case .stream: (outgoing.body, outgoing.canBeResent) = (.unsigned, false)
                case nil: break
                }
                // Before 5.11, a request's own retrier can send it again without this one being asked.
                _ = await resolveRefusal(of: request)
                let resend = lock.withLock { progress[request.id]?.resend.take() }
                let prepared = try await gate.prepare(outgoing, after: resend)
                lock.withLock { progress[request.id]?.attempt = prepared }
                var signed = urlRequest
                for (name, value) in prepared.headers { signed.setValue(value, forHTTPHeaderField: name) }
                done(.success(signed))
            } catch { done(.failure(error)) }
        }
    }

    private func resolveRefusal(of request: Request) async -> AttestGateResolution {
        guard let attempt = lock.withLock({ progress[request.id]?.attempt.take() }),
            let refusal = request.response.flatMap({ AttestGateRefusal($0) })
        else { return .deliver }
        let resolution = await gate.resolve(refusal, for: attempt)
        if case .resend(let next) = resolution { lock.withLock { progress[request.id]?.resend = next } }
        return resolution
    }
}

/// Lets this file compile with Alamofire 5.10, which lacks these two and never gets to them. Later versions' own win.
private nonisolated protocol BeforeAlamofire511 {}

nonisolated extension BeforeAlamofire511 {
    fileprivate func interceptor(_ interceptor: any RequestInterceptor) -> Self { self }
    fileprivate func readyToPerform(request: Request) {}
}

nonisolated extension Request: BeforeAlamofire511 {}
nonisolated extension Session: BeforeAlamofire511 {}
