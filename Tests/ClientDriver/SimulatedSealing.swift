import AttestGateKit
import Primitives

/// OpenSSL in place of CryptoKit.
final class SimulatedSealing: AttestGateSealing, @unchecked Sendable {
    private let lock = NSLock()
    private var keys: [Data: AgreementKey] = [:]

    func makeAgreementKey() throws -> (handle: Data, publicKey: Data) {
        let key = try AgreementKey()
        let handle = Data(Bytes.random(8))
        lock.withLock { keys[handle] = key }
        return (handle, Data(key.publicKey.point))
    }

    func sharedSecret(of handle: Data, with publicKey: Data) throws -> Data {
        guard let key = lock.withLock({ keys[handle] }), let peer = P256PublicKey(point: Bytes(publicKey)) else {
            throw Malformed("no such key")
        }
        return Data(try key.sharedSecret(with: peer))
    }

    func decrypt(_ ciphertext: Data, tag: Data, key: Data, nonce: Data, authenticating header: Data) throws -> Data {
        let plain = AES256.open(
            Bytes(ciphertext), tag: Bytes(tag), key: Bytes(key), iv: Bytes(nonce), header: Bytes(header))
        guard let plain else { throw Malformed("the tag is wrong") }
        return Data(plain)
    }

    func hmacSHA256(_ message: Data, key: Data) -> Data { Data(Bytes(message).hmacSHA256(key: Bytes(key))) }
}
