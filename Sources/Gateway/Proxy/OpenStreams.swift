import Policy
import Primitives

/// One loop's long replies, and those of unknown length. They may last for hours, so a ban cuts them.
package final class OpenStreams {
    static let longestUnwatched: Int = 1 << 20

    private let revocations: RevocationCache
    private var streams: [ObjectIdentifier: (claims: InstallClaims, call: any UpstreamCall)] = [:]

    package init(revocations: RevocationCache) { self.revocations = revocations }

    func add(_ call: any UpstreamCall, of claims: InstallClaims) { streams[ObjectIdentifier(call)] = (claims, call) }
    func remove(_ call: any UpstreamCall) { streams[ObjectIdentifier(call)] = nil }

    package func cutRevoked(or abuse: any AbuseWatch, at now: Timestamp) {
        for (claims, call) in streams.values {
            abuse.review(claims, at: now)
            if claims.block != nil || revocations.failure(of: claims) != nil { call.cancel() }
        }
    }
}
