// The parts of Alamofire that the recipe calls, for type checking.
import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

public enum AFInfo { public static let version = "" }
public struct AlamofireExtension { public static var `default`: URLSessionConfiguration { fatalError() } }
extension URLSessionConfiguration { public static var af: AlamofireExtension.Type { fatalError() } }

public class Request: Hashable, @unchecked Sendable {
    public let id: UUID = UUID()
    public var isCancelled: Bool { fatalError() }
    public var interceptor: (any RequestInterceptor)? { fatalError() }
    public var response: HTTPURLResponse? { fatalError() }

    public func interceptor(_ interceptor: any RequestInterceptor) -> Self { self }
    public func hash(into hasher: inout Hasher) {}
    public static func == (lhs: Request, rhs: Request) -> Bool { fatalError() }
}

public class DataRequest: Request, @unchecked Sendable {
    @discardableResult public func validate(_ validation: @escaping @Sendable (URLRequest?, HTTPURLResponse, Data?) -> Result<Void, any Error>) -> Self { self }
}

public final class DownloadRequest: Request, @unchecked Sendable {
    @discardableResult public func validate(_ validation: @escaping @Sendable (URLRequest?, HTTPURLResponse, URL?) -> Result<Void, any Error>) -> Self { self }
}

public final class UploadRequest: DataRequest, @unchecked Sendable {
    public enum Uploadable: @unchecked Sendable { case data(Data), file(URL, shouldRemove: Bool), stream(InputStream) }

    public var upload: any UploadableConvertible { fatalError() }
}

public protocol UploadableConvertible: Sendable { func createUploadable() throws -> UploadRequest.Uploadable }
public struct RequestAdapterState: Sendable { public let requestID: UUID, session: Session }
public enum RetryResult: Sendable { case retry, doNotRetry, doNotRetryWithError(any Error) }
public protocol RedirectHandler: Sendable {}
public struct Redirector: RedirectHandler { public static let doNotFollow = Redirector() }
public protocol EventMonitor: Sendable { func requestDidFinish(_ request: Request) }
public class ServerTrustManager {}

public protocol RequestAdapter: Sendable {
    func adapt(_ urlRequest: URLRequest, using state: RequestAdapterState, completion: @escaping @Sendable (Result<URLRequest, any Error>) -> Void)
}

public protocol RequestRetrier: Sendable {
    func retry(_ request: Request, for session: Session, dueTo error: any Error, completion: @escaping @Sendable (RetryResult) -> Void)
}

public protocol RequestInterceptor: RequestAdapter, RequestRetrier {}

extension RequestInterceptor {
    public func retry(_ request: Request, for session: Session, dueTo error: any Error, completion: @escaping @Sendable (RetryResult) -> Void) {}
}

open class Interceptor: RequestInterceptor, @unchecked Sendable {
    public init(adapters: [any RequestAdapter], retriers: [any RequestRetrier]) {}
    public func adapt(_ urlRequest: URLRequest, using state: RequestAdapterState, completion: @escaping @Sendable (Result<URLRequest, any Error>) -> Void) {}
}

public class Session: @unchecked Sendable {
    public var session: URLSession { fatalError() }

    public init(configuration: URLSessionConfiguration, interceptor: (any RequestInterceptor)?, serverTrustManager: ServerTrustManager?, redirectHandler: (any RedirectHandler)?, eventMonitors: [any EventMonitor]) {}
    public func withAllRequests(perform action: @escaping @Sendable (Set<Request>) -> Void) {}
    public func readyToPerform(request: Request) {}
    public func cleanup(after request: Request) {}
}
