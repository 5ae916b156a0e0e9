import Alamofire
import AttestGateKit

/// For Alamofire 5.10 and later. Call `validate()` on each request, or Alamofire does not ask about refusals.
public final class AttestGateAlamofireInterceptor: RequestInterceptor, EventMonitor, @unchecked Sendable {
    private let gate: AttestGate
    private let lock: NSLock = NSLock()
    private var attempts: [UUID: AttestGatePreparedRequest] = [:]
    private var resends: [UUID: AttestGateResend] = [:]

    /// A session that signs with `gate`. It follows no redirect, which would carry the token along.
    public static func session(signingWith gate: AttestGate) -> Session {
        let interceptor = AttestGateAlamofireInterceptor(gate)
        return Session(interceptor: interceptor, redirectHandler: Redirector.doNotFollow, eventMonitors: [interceptor])
    }

    /// Put it last among the session's adapters, and also among its event monitors.
    public init(_ gate: AttestGate) { self.gate = gate }

    /// Signs one attempt.
    public func adapt(
        _ urlRequest: URLRequest, using state: RequestAdapterState,
        completion: @escaping @Sendable (Result<URLRequest, any Error>) -> Void
    ) {
        // An upload's body is not part of its URLRequest.
        let mayBeUpload = urlRequest.httpBody == nil && ["POST", "PUT", "PATCH"].contains(urlRequest.httpMethod)
        guard let outgoing = AttestGateRequest(urlRequest, body: mayBeUpload ? .unsigned : nil) else {
            return completion(.success(urlRequest))
        }
        let id = state.requestID
        Task {
            do {
                let prepared = try await gate.prepare(
                    outgoing, after: lock.withLock { resends.removeValue(forKey: id) })
                lock.withLock { attempts[id] = prepared }
                var signed = urlRequest
                for (name, value) in prepared.headers { signed.setValue(value, forHTTPHeaderField: name) }
                completion(.success(signed))
            } catch { completion(.failure(error)) }
        }
    }

    /// Obeys a refusal.
    public func retry(
        _ request: Request, for session: Session, dueTo error: any Error,
        completion: @escaping @Sendable (RetryResult) -> Void
    ) {
        let id = request.id
        guard let prepared = lock.withLock({ attempts.removeValue(forKey: id) }),
            let refusal = request.response.flatMap({ AttestGateRefusal($0) })
        else { return completion(.doNotRetry) }
        Task {
            switch await gate.resolve(refusal, for: prepared) {
            case .resend(let next):
                lock.withLock { resends[id] = next }
                completion(.retry)
            case .deliver: completion(.doNotRetry)
            case .fail(let error): completion(.doNotRetryWithError(error))
            }
        }
    }

    /// Drops what was kept for the request.
    public func requestDidFinish(_ request: Request) {
        lock.withLock {
            attempts[request.id] = nil
            resends[request.id] = nil
        }
    }
}
