import Primitives

/// A secret in a header, of which the policy has only digests.
final class APIKeyCheck: CallerCheck {
    private static let maximumSize: Int = 1024

    private let header: HeaderName
    private let digests: [Bytes]

    init(header: String, digests: [Bytes]) {
        self.header = HeaderName(header)
        self.digests = digests
    }

    func check(_ context: RequestContext) async -> CallerCheckResult {
        let values = header.values(in: context.request)
        guard let key = values.first?.withoutBearer else { return .absent(header.text) }
        guard values.count == 1 else { return .invalid(reason: "repeated", detail: "expected one \(header.text)") }
        guard (1...Self.maximumSize).contains(key.count), digests.contains(key.sha256) else {
            return .invalid(reason: "api_key", detail: "expected a listed key in \(header.text), saw another")
        }
        return .holds(subject: nil)
    }
}
