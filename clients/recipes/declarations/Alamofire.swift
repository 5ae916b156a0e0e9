// The parts of Alamofire that the recipe calls, for type checking.
import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

public class Request: @unchecked Sendable {
    public let id: UUID = UUID()
    public var response: HTTPURLResponse? { fatalError() }
}

public struct RequestAdapterState: Sendable { public let requestID: UUID }
public enum RetryResult: Sendable { case retry, doNotRetry, doNotRetryWithError(any Error) }
public protocol RedirectHandler: Sendable {}
public struct Redirector: RedirectHandler { public static let doNotFollow = Redirector() }
public protocol EventMonitor: Sendable { func requestDidFinish(_ request: Request) }

public protocol RequestInterceptor: Sendable {
    func adapt(_ urlRequest: URLRequest, using state: RequestAdapterState, completion: @escaping @Sendable (Result<URLRequest, any Error>) -> Void)
    func retry(_ request: Request, for session: Session, dueTo error: any Error, completion: @escaping @Sendable (RetryResult) -> Void)
}

public class Session: @unchecked Sendable {
    public init(interceptor: (any RequestInterceptor)? = nil, redirectHandler: (any RedirectHandler)? = nil, eventMonitors: [any EventMonitor] = []) {}
}
