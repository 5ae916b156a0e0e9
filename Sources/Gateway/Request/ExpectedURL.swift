import HTTP
import Net
import Policy
import Primitives

/// The policy's `public_url`.
package final class PublicURLs: Sendable {
    /// Each without a final slash, so that a path can follow.
    fileprivate let bases: [HTTPURL]
    /// As clients write them, with and without the port.
    fileprivate let spellings: [ByteSlice]

    /// Where there are several, those of each host.
    private let byHost: [String: PublicURLs]

    package init(_ urls: [HTTPURL]) {
        let groups = Dictionary(grouping: urls) { RouteTable.hostName($0.authority) ?? "" }
        let ports = Dictionary(grouping: urls, by: \.authority)
        byHost =
            ports.count > 1
            ? groups.merging(ports) { $1 }.compactMapValues { $0.count < urls.count ? PublicURLs($0) : nil } : [:]
        bases = urls.map {
            let prefix = $0.target.hasSuffix("/") ? String($0.target.dropLast()) : $0.target
            return HTTPURL(isSecure: $0.isSecure, endpoint: $0.endpoint, target: prefix)
        }
        spellings = bases.flatMap { url -> [ByteSlice] in
            [url.description.slice, "\(url.isSecure ? "https" : "http")://\(url.endpoint)\(url.target)".slice]
        }
    }

    /// A proof that was made for one of them is not good at another.
    fileprivate func named(by hosts: [ByteSlice]) -> PublicURLs {
        hosts.lazy.compactMap { [byHost] in
            byHost[$0.text.lowercased()] ?? RouteTable.hostName($0.text).flatMap { byHost[$0] }
        }.first ?? self
    }
}

/// What a proof's `htu` may be: a public URL, or else the request's own host under either scheme, and the path.
package struct ExpectedURL: CustomStringConvertible {
    private let host: ByteSlice
    private let path: ByteSlice
    private let publicURLs: PublicURLs

    package init(for request: borrowing RequestHead, publicURLs: PublicURLs) {
        host = request.host
        path = request.path
        self.publicURLs =
            publicURLs.bases.count > 1 ? publicURLs.named(by: [host] + request.forwardedHosts) : publicURLs
    }

    private var candidates: [HTTPURL] {
        var bases = publicURLs.bases
        if bases.isEmpty { bases = ["https://", "http://"].compactMap { HTTPURL($0 + host.text) } }
        return bases.map { HTTPURL(isSecure: $0.isSecure, endpoint: $0.endpoint, target: $0.target + path.text) }
    }

    package var description: String { candidates.map { $0.description.clipped() }.joined(separator: " or ") }

    package func matches(_ htu: String) -> Bool {
        if htu.withSpan({ isSpelledAsSent($0) }) { return true }
        guard let given = HTTPURL(htu) else { return false }
        let givenPath = Self.normalized(given.target.slice.prefix { !$0.is("?") && !$0.is("#") })
        return candidates.contains {
            $0.isSecure == given.isSecure && $0.endpoint == given.endpoint
                && Self.normalized($0.target.slice) == givenPath
        }
    }

    /// The usual case, which needs no parsing.
    private func isSpelledAsSent(_ htu: Span<UInt8>) -> Bool {
        guard htu.extracting(last: path.count).equals(path) else { return false }
        let base = htu.extracting(droppingLast: path.count)
        for spelling in publicURLs.spellings where base.equals(spelling) { return true }
        let scheme = base.extracting(droppingLast: host.count)
        return publicURLs.bases.isEmpty && !host.isEmpty && base.extracting(last: host.count).equals(host)
            && (scheme.equalsIgnoringCase("https://") || scheme.equalsIgnoringCase("http://"))
    }

    /// RFC 3986, 6.2.2. Escapes of `:`, `@` and bytes beyond ASCII also equal their characters, since HTTP
    /// libraries escape those after the proof is made.
    private static func normalized(_ path: ByteSlice) -> [Bytes] {
        var segments: [Bytes] = []
        let pieces = path.dropFirst().split(separator: UInt8(ascii: "/"), omittingEmptySubsequences: false).map(
            unescaped)
        for (index, piece) in pieces.enumerated() {
            guard piece == [0x2e] || piece == [0x2e, 0x2e] else {
                segments.append(piece)
                continue
            }
            if piece.count == 2 { _ = segments.popLast() }
            if index == pieces.count - 1 { segments.append([]) }
        }
        return segments
    }

    private static func unescaped(_ segment: ByteSlice) -> Bytes {
        var rest = segment
        var out = Bytes()
        while let byte = rest.first {
            guard byte.is("%"), case let decoded = rest.prefix(3).percentDecoded, rest.count >= 3, decoded.count == 1
            else {
                out.append(rest.removeFirst())
                continue
            }
            out += "/?#[]!$&'()*+,;=%".utf8.contains(decoded[0]) ? rest.prefix(3).map(\.lowercased) : decoded
            rest = rest.dropFirst(3)
        }
        return out
    }
}
