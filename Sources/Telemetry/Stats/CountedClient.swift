import Gateway
import HTTP
import Policy
import Primitives
import Store

/// Who a request is counted as.
struct CountedClient {
    let member: HyperLogLog.Member
    let isInstall: Bool
    var device: DeviceLabel?

    private static let maximumTokenSize: Int = 4096
    /// No app sends what gets these, so they are strangers' junk.
    private static let junk: [RefusalCode] = [.requestMalformed, .methodNotAllowed, .proofMissing, .bodyTooLarge]

    /// An install, a caller's subject, or else an address.
    init(of record: borrowing RequestRecord, _ context: RequestContext) {
        if let id = record.installID {
            self.init(install: id)
            device = record.device
        } else if case .caller(let principal) = record.principal, let subject = principal.subject {
            let seed = principal.caller.name.utf8.reduce(1 as UInt64) { $0 &* 131 &+ UInt64($1) }
            self.init(HyperLogLog.Member(hashing: subject, seed: seed), isInstall: false)
        } else {
            self.init(addressOf: context, isInstall: false)
        }
    }

    private init(_ member: HyperLogLog.Member, isInstall: Bool) {
        self.member = member
        self.isInstall = isInstall
    }

    private init(install id: String) {
        self.init(id.withSpan { HyperLogLog.Member(hashing: $0.extracting(first: 12)) }, isInstall: true)
    }

    init(addressOf context: RequestContext, isInstall: Bool) {
        let member = context.apparentClient.bytes.withSpan { HyperLogLog.Member(hashing: $0.extracting(first: 8)) }
        self.init(member, isInstall: isInstall)
    }

    /// The install that credentials name, where no route has checked them. A forgery can only add to the refused.
    static func claimed(in context: RequestContext) -> CountedClient? {
        let headers = context.request.headers
        guard let token = headers["x-attest-token"], token.count <= maximumTokenSize else {
            return headers["x-key-id"].flatMap { Install.canonicalID($0.text) }.map(CountedClient.init(install:))
        }
        let compact = token.split(separator: UInt8(ascii: " ")).last ?? token
        return (try? JWS(compact).payload())?["sub"].string.map(CountedClient.init(install:))
    }

    /// A phone that failed to enrol or renew, by the key in its proof's header: many phones share an address.
    static func turnedAway(with failure: Failure, _ context: RequestContext) -> CountedClient? {
        guard !junk.contains(failure.code) else { return nil }
        let proof = context.request.headers["x-attest-dpop"] ?? context.request.headers["dpop"]
        let key = proof?.prefix { !$0.is(".") }.text ?? context.id
        return CountedClient(HyperLogLog.Member(hashing: key), isInstall: true)
    }
}

extension RequestContext {
    var isPreflight: Bool { request.method == "OPTIONS" && request.headers["access-control-request-method"] != nil }

    /// From a page of one of the policy's sites, or from an app's web view.
    var isPreflightOfAnApp: Bool {
        guard isPreflight, let origin = request.headers["origin"]?.text.lowercased() else { return false }
        return origin.hasSuffix("://localhost") || snapshot.policy.webCORS?.origins.contains(origin) == true
    }
}

extension Failure {
    /// An outage is no verdict.
    var isVerdict: Bool { kind == .rejected || kind == .denied }

    /// A person must act, since no client library can cure it.
    var isLasting: Bool { [.stop, .upgrade, .stepUp].contains(code.answer.action) || code == .appUnidentified }

    var asksForEvidence: Bool { code == .evidenceRequired || code == .attestationStale }
}
