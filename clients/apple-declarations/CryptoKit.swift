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

        public struct PrivateKey {
            public let publicKey: PublicKey
            public let rawRepresentation: Data

            public init(compactRepresentable: Bool = true) { fatalError() }
            public init(rawRepresentation: some ContiguousBytes) throws { fatalError() }
            public func signature(for data: some DataProtocol) throws -> ECDSASignature { fatalError() }
        }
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

extension P256 {
    public enum KeyAgreement {
        public struct PublicKey {
            public let x963Representation: Data

            public init(x963Representation: some ContiguousBytes) throws { fatalError() }
        }

        public struct PrivateKey {
            public let publicKey: PublicKey
            public let rawRepresentation: Data

            public init(compactRepresentable: Bool = true) { fatalError() }
            public init(rawRepresentation: some ContiguousBytes) throws { fatalError() }
            public func sharedSecretFromKeyAgreement(with publicKeyShare: PublicKey) throws -> SharedSecret { fatalError() }
        }
    }
}

public struct SharedSecret {
    public func withUnsafeBytes<R>(_ body: (UnsafeRawBufferPointer) throws -> R) rethrows -> R { fatalError() }
}

public struct SymmetricKey {
    public init(data: some ContiguousBytes) { fatalError() }
}

public enum AES {
    public enum GCM {
        public struct Nonce {
            public init(data: some DataProtocol) throws { fatalError() }
        }

        public struct SealedBox {
            public init(nonce: Nonce, ciphertext: some DataProtocol, tag: some DataProtocol) throws { fatalError() }
        }

        public static func open(_ sealedBox: SealedBox, using key: SymmetricKey, authenticating authenticatedData: some DataProtocol) throws -> Data { fatalError() }
    }
}

public struct HashedAuthenticationCode<H>: Sequence {
    public func makeIterator() -> Array<UInt8>.Iterator { fatalError() }
}

public struct HMAC<H> {
    public static func authenticationCode(for data: some DataProtocol, using key: SymmetricKey) -> HashedAuthenticationCode<H> { fatalError() }
}
