// The parts of Apple's DeviceCheck that the client calls, for type checking on Linux.
import Foundation

public class DCAppAttestService {
    public class var shared: DCAppAttestService { fatalError() }
    public var isSupported: Bool { fatalError() }
    public func generateKey() async throws -> String { fatalError() }
    public func attestKey(_ keyId: String, clientDataHash: Data) async throws -> Data { fatalError() }
    public func generateAssertion(_ keyId: String, clientDataHash: Data) async throws -> Data { fatalError() }
}

public class DCDevice {
    public class var current: DCDevice { fatalError() }
    public var isSupported: Bool { fatalError() }
    public func generateToken() async throws -> Data { fatalError() }
}

public struct DCError: Error {
    public enum Code: Int, Sendable { case unknownSystemFailure, featureUnsupported, invalidInput, invalidKey, serverUnavailable }

    public let code: Code
}
