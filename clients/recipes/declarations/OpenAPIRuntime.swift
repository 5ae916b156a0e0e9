// The parts of Swift OpenAPI Runtime that the recipe calls, for type checking.
import Foundation
import HTTPTypes

public enum IterationBehavior: Sendable { case single, multiple }

public final class HTTPBody: Sendable {
    public enum Length: Sendable { case unknown, known(Int64) }

    public let length: Length
    public let iterationBehavior: IterationBehavior

    public init(_ data: Data) { fatalError() }
    public init(_ stream: AsyncThrowingStream<ArraySlice<UInt8>, any Error>, length: Length) { fatalError() }
    public func makeAsyncIterator() -> Iterator { fatalError() }

    public struct Iterator {
        private let produceNext: () async throws -> ArraySlice<UInt8>?

        public mutating func next() async throws -> ArraySlice<UInt8>? { fatalError() }
    }
}

public protocol ClientMiddleware: Sendable {
    func intercept(
        _ request: HTTPRequest, body: HTTPBody?, baseURL: URL, operationID: String,
        next: @Sendable (HTTPRequest, HTTPBody?, URL) async throws -> (HTTPResponse, HTTPBody?)
    ) async throws -> (HTTPResponse, HTTPBody?)
}
