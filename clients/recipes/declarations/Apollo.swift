// The parts of Apollo iOS that the recipe calls, for type checking.
import Foundation

#if canImport(FoundationNetworking)
    import FoundationNetworking
#endif

public struct HTTPResponse: Sendable, ~Copyable { public let response: HTTPURLResponse }

public protocol HTTPInterceptor: Sendable {
    typealias NextHTTPInterceptorFunction = @Sendable (URLRequest) async throws -> HTTPResponse

    func intercept(request: URLRequest, next: NextHTTPInterceptorFunction) async throws -> HTTPResponse
}
