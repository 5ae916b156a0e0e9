// The parts of Apple's CryptoKit that the client calls, for type checking on Linux.
import Foundation

public struct SHA256 {
    public struct Digest: Sequence {
        public func makeIterator() -> Array<UInt8>.Iterator { fatalError() }
    }

    public init() {}
    public mutating func update(data: some DataProtocol) { fatalError() }
    public func finalize() -> Digest { fatalError() }
    public static func hash(data: some DataProtocol) -> Digest { fatalError() }
}

public enum P256 {
    public enum Signing {
        public struct PublicKey { public let x963Representation: Data }
        public struct ECDSASignature { public let rawRepresentation: Data }
    }
}

public enum SecureEnclave {
    public enum P256 {
        public enum Signing {
            public struct PrivateKey {
                public let publicKey: CryptoKit.P256.Signing.PublicKey
                public let dataRepresentation: Data

                public init(compactRepresentable: Bool = true) throws { fatalError() }
                public init(dataRepresentation: Data) throws { fatalError() }
                public func signature(for data: some DataProtocol) throws -> CryptoKit.P256.Signing.ECDSASignature { fatalError() }
            }
        }
    }
}
