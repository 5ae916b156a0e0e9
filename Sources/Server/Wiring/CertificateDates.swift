import Gateway
import Policy
import Primitives

/// When the certificates in one of the policy's files hold.
package struct CertificateDates: Sendable {
    private static let notice: TimeSpan = .days(14)

    /// The key that names the file.
    let use: String
    private let file: FileReference
    /// A chain needs every certificate. Of a bundle of authorities, any will do.
    private let isChain: Bool
    private let dates: [(notBefore: Timestamp, notAfter: Timestamp)]

    /// Whoever needs a file reports that it is missing, so here it is only left out.
    static func all(in policy: Policy, files: FileLoader) -> [CertificateDates] {
        var named = policy.certificates.map { (use: "tls", file: $0.certificate, isChain: true) }
        var clients = policy.upstreams.map { (use: "upstreams.\($0.name).tls", tls: $0.tls) }
        if case .redis(_, let tls?) = policy.store { clients.append(("store.tls", tls)) }
        for (use, tls) in clients {
            if let file = tls.identity?.certificate { named.append((use + ".certificate", file, true)) }
            if let file = tls.authority { named.append((use + ".ca", file, false)) }
        }
        for caller in policy.callers {
            for case .clientCertificate(let file, _) in caller.conditions {
                named.append(("callers.\(caller.name).client_certificate.ca", file, false))
            }
        }
        for file in policy.vendors.roots {
            named.append(("vendors", file, false))
        }
        let extra = policy.extraRoots
        for file in extra.apple + extra.appleReceipts + extra.google { named.append(("extra_roots", file, false)) }
        var files = files
        return named.compactMap { use, file, isChain in
            guard let text = files.read(file, fix: "", { $0.text }) else { return nil }
            let blocks = (try? PEM.blocks("CERTIFICATE", in: text)) ?? []
            let dates = blocks.compactMap { try? Certificate(der: $0).dates() }
            return CertificateDates(use: use, file: file, isChain: isChain, dates: dates)
        }
    }

    var name: String { file.looksLikeSecret ? file.position.description : file.path }

    /// When the file stops working.
    var end: Timestamp? { isChain ? dates.map(\.notAfter).min() : dates.map(\.notAfter).max() }

    /// Why it does not work.
    package func fault(at now: Timestamp) -> String? {
        if let end, end < now { return told("ended at \(end); replace it") }
        let start = isChain ? dates.map(\.notBefore).max() : dates.map(\.notBefore).min()
        guard let start, now + .clockSkew < start else { return nil }
        return told("is not valid before \(start); check the clock, or keep the old one until then")
    }

    package func warning(at now: Timestamp) -> String? {
        guard let first = dates.map(\.notAfter).min() else { return told("has dates that cannot be read") }
        guard fault(at: now) == nil, first < now + Self.notice else { return nil }
        return told(first < now ? "ended at \(first), though others there hold" : "ends at \(first); renew it")
    }

    private func told(_ what: String) -> String { "\(file.position): a certificate in \(name) \(what)" }
}
