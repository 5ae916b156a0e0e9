import Net
import Primitives

/// A certificate that the client presented to the gateway's own TLS listener.
final class CertificateCheck: CallerCheck {
    private let authority: ClientAuthority
    private let names: [String]?

    init(authority: ClientAuthority, names: [String]?) {
        self.authority = authority
        self.names = names
    }

    func check(_ context: RequestContext) async -> CallerCheckResult {
        guard context.source == .client, let certificate = context.exchange.clientCertificate else {
            return .absent("a client certificate")
        }
        switch certificate.verify(against: authority, at: context.now) {
        case .failure(let why):
            return .invalid(reason: "certificate", detail: "expected a trusted client certificate: \(why)")
        case .success(let certified):
            guard let names else { return .holds(subject: certified.first) }
            guard let name = certified.first(where: { seen in names.contains { Self.isSame($0, seen) } }) else {
                let seen = certified.joined(separator: ", ").clipped()
                return .invalid(reason: "certificate_name", detail: "expected a listed name, saw \(seen)")
            }
            return .holds(subject: name)
        }
    }

    /// Case counts in a URI or an email address, and not in a host name.
    private static func isSame(_ listed: String, _ seen: String) -> Bool {
        let isHost = !listed.contains(":") && !listed.contains("@")
        return isHost ? listed.utf8.map(\.lowercased) == seen.utf8.map(\.lowercased) : listed.bytes == seen.bytes
    }
}
