import Net
import Policy
import Primitives
import Synchronization

/// The process that talks to an HSM for the gateway, and the messages between the two.
///
/// A PKCS #11 call cannot be cancelled, a module that has lost its device often works again only after a fresh start,
/// and some print the PIN. A process of its own can be killed and replaced, and its output goes nowhere.
package enum SigningHelper {
    package static let command: String = "pkcs11-helper"
    private static let openingTime: TimeSpan = .seconds(15)

    // MARK: In the gateway

    /// Starts a helper, which opens the key and proves that it signs in time. It blocks.
    static func start(_ uri: PKCS11URI, pin: String?) throws -> (process: HelperProcess, publicKey: P256PublicKey) {
        let process = try HelperProcess(command: command)
        func ask(_ question: JSON, within timeout: TimeSpan) throws -> Bytes {
            process.channel.send(question)
            guard let reply = try process.channel.receive(within: timeout) else {
                throw OperatorError("the device did not answer within \(timeout)")
            }
            return try result(in: reply)
        }
        do {
            let point = try ask(.of(["key": uri.key, "pin": pin, "module": uri.modulePath]), within: openingTime)
            let trial = Bytes.random(32)
            let signature = try ask(request(0, digest: trial.sha256), within: SigningQueue<Never>.timeout)
            guard let key = P256PublicKey(point: point),
                P256Verifier(key)?.verifies(raw: signature, over: trial) == true
            else { throw OperatorError("the device's public key does not belong to its private key") }
            return (process, key)
        } catch {
            process.end()
            throw error
        }
    }

    static func request(_ id: Int, digest: Bytes) -> JSON { .of(["id": id, "digest": digest.base64URL]) }

    static func result(in reply: JSON) throws -> Bytes {
        guard let result = reply["result"].string?.base64Decoded else {
            throw OperatorError(reply["error"].string ?? "the helper's answer cannot be read")
        }
        return result
    }

    // MARK: In the helper

    /// Serves until the gateway has gone. This thread never calls the device, so that it always notices.
    package static func run() throws {
        let channel = HelperChannel.toParent()
        let opened = OpenedKey()
        while true {
            guard let request = try channel.receive(within: .hours(1)) else { continue }
            // The gateway sends only a few at once, and a thread costs little beside a device's signature.
            try startThread {
                do {
                    channel.send(.of(["id": request["id"].int, "result": try opened.answer(request).base64URL]))
                } catch { channel.send(.of(["id": request["id"].int, "error": "\(error)"])) }
            }
        }
    }
}

private final class OpenedKey: Sendable {
    private let key: Mutex<DeviceKey?> = Mutex(nil)

    func answer(_ request: JSON) throws -> Bytes {
        if let key = key.withLock({ $0 }) { return try key.sign(digest: request["digest"].string?.base64Decoded ?? []) }
        let opened = try DeviceKey(
            uri: request["key"].string ?? "", pin: request["pin"].string, modulePath: request["module"].string)
        key.withLock { $0 = opened }
        return opened.publicKey.point
    }
}
