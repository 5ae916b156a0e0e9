import Gateway
import Policy
import Primitives

extension FileLoader {
    /// A signer for each of `session.keys`. Those of `previous` that are on a device are kept where they still fit.
    /// Without `openingDevices`, as for a check, a throwaway key stands in for such a key.
    mutating func signers(_ keys: [SessionKey], previous: [any TokenSigner], openingDevices: Bool) -> [any TokenSigner]
    {
        keys.compactMap { key -> (any TokenSigner)? in
            switch key {
            case .file(let file):
                return localSigner(file)
            case .device(let uri, let position):
                if let kept = previous.first(where: { ($0 as? DeviceSigner)?.serves(uri) == true }) { return kept }
                return attempt(at: position) { () -> any TokenSigner in
                    openingDevices ? try DeviceSigner(opening: uri) : try LocalSigner(PrivateKey(generating: .p256))
                }
            }
        }
    }

    mutating func localSigner(_ file: FileReference) -> LocalSigner? { p256Key(file).flatMap { try? LocalSigner($0) } }
}

extension DeviceSigner {
    fileprivate convenience init(opening uri: PKCS11URI) throws {
        do { try self.init(uri) } catch {
            throw OperatorError("\(error); check the device, and the URI's token, object, PIN and module-path")
        }
    }
}

extension Policy {
    var deviceProbes: [Probe] {
        session.keys.compactMap { key in
            guard case .device(let uri, let position) = key else { return nil }
            return Probe("session key at \(position)") {
                _ = try DeviceSigner(opening: uri)
                return .proved("it signs")
            }
        }
    }

}
