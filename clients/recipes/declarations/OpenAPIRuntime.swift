// The parts of Swift OpenAPI Runtime that the recipe calls, for type checking.
import Foundation
import HTTPTypes

public enum IterationBehavior: Sendable { case single, multiple }

public final class HTTPBody: Sendable {
    public enum Length: Sendable { case unknown, known(Int64) }

    public let length: Length
    public let iterationBehavior: IterationBehavior

    public init(_ data: Data) { fatalError() }
}

extension Data {
    public init(collecting body: HTTPBody, upTo maxBytes: Int) async throws { fatalError() }
}

public protocol ClientMiddleware: Sendable {
    func intercept(
        _ request: HTTPRequest, body: HTTPBody?, baseURL: URL, operationID: String,
        next: @Sendable (HTTPRequest, HTTPBody?, URL) async throws -> (HTTPResponse, HTTPBody?)
    ) async throws -> (HTTPResponse, HTTPBody?)
}
