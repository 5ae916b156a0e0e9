import Net
import Policy
import Primitives

/// What the files that a policy's callers name hold, by path. All loops share it.
package struct CallerKeys: Sendable {
    private var authorities: [String: ClientAuthority] = [:]
    private var publicKeys: [String: [VerificationKey]] = [:]

    package init(_ callers: [Caller], files: inout FileLoader) {
        for condition in callers.flatMap(\.conditions) {
            switch condition {
            case .clientCertificate(let file, _):
                guard files.areReadable([file]) else { continue }
                authorities[file.path] = files.attempt(at: file.position) { try ClientAuthority(path: file.path) }
            case .jwt(let rule):
                guard case .files(let named) = rule.keys else { continue }
                for file in named {
                    let fix = "give public keys in PEM, or a JSON Web Key Set"
                    publicKeys[file.path] = files.read(file, fix: fix) { bytes in
                        let isJSON = bytes.text.trimmed.hasPrefix("{")
                        if isJSON {
                            _ = try JSONFile(bytes)
                        } else if let mistake = PEM.mistake(in: bytes) {
                            throw mistake
                        }
                        do { return try (isJSON ? KeySet(json: bytes) : KeySet(pem: bytes.text)).keys } catch {
                            throw OperatorError("\(file.path): \(error); \(fix)")
                        }
                    }
                }
            case .addresses, .apiKey: continue
            }
        }
    }

    /// A new kind of condition adds its line here.
    func check(
        for condition: Caller.Condition, of caller: Caller, fetcher: KeySetFetcher, remoteKeys: (HTTPURL) -> RemoteKeys
    ) -> (
        any CallerCheck
    )? {
        switch condition {
        case .addresses(let ranges): AddressCheck(ranges, isAlone: caller.conditions.count == 1)
        case .apiKey(let header, let digests): APIKeyCheck(header: header, digests: digests)
        case .clientCertificate(let file, let names):
            authorities[file.path].map { CertificateCheck(authority: $0, names: names) }
        case .jwt(let rule):
            switch rule.keys {
            case .url(let url): JWTCheck(rule, keys: remoteKeys(url))
            case .byID(let url): JWTCheck(rule, keys: KeysByID(url, fetcher))
            case .files(let files): JWTCheck(rule, keys: FixedKeys(all: files.flatMap { publicKeys[$0.path] ?? [] }))
            }
        }
    }
}
