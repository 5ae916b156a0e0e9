// The parts of gRPC Swift that the recipe calls, for type checking.
public struct Metadata: Sendable {
    public mutating func addString(_ stringValue: String, forKey key: String) { fatalError() }
    public subscript(stringValues key: String) -> AnySequence<String> { fatalError() }
}

public struct MethodDescriptor: Sendable { public var fullyQualifiedMethod: String }
public struct ClientContext: Sendable { public var descriptor: MethodDescriptor }
public struct RPCError: Error { public var metadata: Metadata }
public struct StreamingClientRequest<Message: Sendable>: Sendable { public var metadata: Metadata }

public struct StreamingClientResponse<Message: Sendable>: Sendable {
    public struct Contents: Sendable {}

    public var accepted: Result<Contents, RPCError>
}

public protocol ClientInterceptor: Sendable {
    func intercept<Input: Sendable, Output: Sendable>(
        request: StreamingClientRequest<Input>, context: ClientContext,
        next: (StreamingClientRequest<Input>, ClientContext) async throws -> StreamingClientResponse<Output>
    ) async throws -> StreamingClientResponse<Output>
}
