import Policy
import Primitives

/// A candidate judges requests as the live policy read and verified them. These changes act before that, so no
/// comparison shows whom they would refuse.
enum UnjudgedChanges {
    private typealias Change = (key: String, isMade: Bool)

    /// The keys, as a policy has them. It reads files, where two paths differ.
    static func keys(from live: Policy, to next: Policy) -> [String] {
        let ofApps = live.apps.flatMap { app -> [Change] in
            let found = next.app(named: app.name).map { changes(from: app, to: $0) } ?? []
            return found.map { ("apps.\(app.name).\($0.key)", $0.isMade) }
        }
        return (general(from: live, to: next) + limits(from: live.limits, to: next.limits) + ofApps)
            .filter(\.isMade).map(\.key)
    }

    private static func general(from live: Policy, to next: Policy) -> [Change] {
        let keepsURLs = live.publicURLs.allSatisfy(next.publicURLs.contains)
        let documents = Dictionary(live.routes.all.map { ($0.name, $0.graphQL) }) { first, _ in first }
        let hasOtherDocuments = next.routes.all.contains { route in
            guard let rules = route.graphQL, case let before?? = documents[route.name] else { return false }
            return !areAlike([before.persisted], [rules.persisted])
        }
        return [
            ("public_url", !keepsURLs || live.publicURLs.isEmpty != next.publicURLs.isEmpty),
            ("trusted_proxies", live.trustedProxies != next.trustedProxies),
            ("proxy_protocol", live.usesProxyProtocol != next.usesProxyProtocol),
            ("tls", live.certificates.isEmpty != next.certificates.isEmpty),
            ("forward_auth", live.forwardAuth.map(\.bringsBody) != next.forwardAuth.map(\.bringsBody)),
            ("session.challenge_ttl", next.session.challengeTTL < live.session.challengeTTL),
            ("graphql.persisted", hasOtherDocuments),
            ("signals", next.signals.raiseMore(than: live.signals)),
            ("alerts.fraud_metric", next.alerts.fraudMetric < live.alerts.fraudMetric),
            ("vendors", urls(of: live.vendors) != urls(of: next.vendors)),
            ("vendors' roots", !areAlike(live.vendors.roots, next.vendors.roots)),
            ("extra_roots", !keepsAll(live.extraRoots, in: next.extraRoots)),
        ]
    }

    private static func limits(from live: Policy.Limits, to next: Policy.Limits) -> [Change] {
        [
            ("limits.max_signed_body", next.maxSignedBody < live.maxSignedBody),
            ("limits.max_header_size", next.maxHeaderSize < live.maxHeaderSize),
            ("limits.enrollments", next.enrollments.isStricter(than: live.enrollments)),
            ("limits.unattested", next.unattested.isStricter(than: live.unattested)),
            ("limits.per_address", next.perAddress.isStricter(than: live.perAddress)),
            ("limits.proofs_per_install", next.proofsPerInstall.isStricter(than: live.proofsPerInstall)),
        ]
    }

    private static func changes(from live: App, to next: App) -> [Change] {
        var all: [Change] = []
        if let live = live.apple, let next = next.apple {
            all += [
                ("apple.rollout", next.release.rollout < live.release.rollout),
                ("apple.signed_requests", live.signedRequests != .off && next.signedRequests != live.signedRequests),
                ("apple.counter_window", next.counterWindow < live.counterWindow),
                ("apple.receipt_max_age", next.receiptMaxAge < live.receiptMaxAge),
                ("apple.device_check", next.deviceCheck?.bit != live.deviceCheck?.bit),
            ]
        }
        if let live = live.android, let next = next.android {
            let (before, after) = (live.classicKeys, next.classicKeys)
            let keepsKeys = before?.decryption == after?.decryption && before?.verification == after?.verification
            all += [
                ("android.rollout", next.release.rollout < live.release.rollout),
                ("android.service_account", !keepsAccount(live.credentials, in: next.credentials)),
                ("android.decryption_key", before != nil && !keepsKeys),
                ("android.daily_decodes", next.dailyDecodes < live.dailyDecodes),
                ("android.reattest_after", next.reattestAfter < live.reattestAfter),
                ("android.verdict_max_age", next.verdictMaxAge < live.verdictMaxAge),
                ("android.device_recall", next.recallBit != live.recallBit),
            ]
        }
        if let live = live.web, let next = next.web {
            all += [
                ("web.rollout", next.release.rollout < live.release.rollout),
                ("web.turnstile", next.turnstileSecret != live.turnstileSecret),
                ("web.daily_checks", next.dailyChecks < live.dailyChecks),
            ]
        }
        return all
    }

    private static func keepsAccount(_ live: App.Android.Credentials?, in next: App.Android.Credentials?) -> Bool {
        switch (live, next) {
        case (nil, _), (.metadataService?, .metadataService?): true
        case (.keyFile(let before)?, .keyFile(let after)?): areAlike([before], [after])
        default: false
        }
    }

    /// One more root refuses nobody.
    private static func keepsAll(_ live: Policy.ExtraRoots, in next: Policy.ExtraRoots) -> Bool {
        [(live.apple, next.apple), (live.appleReceipts, next.appleReceipts), (live.google, next.google)]
            .allSatisfy { before, after in before.allSatisfy { root in after.contains { areAlike([root], [$0]) } } }
    }

    private static func urls(of vendors: Policy.Vendors) -> [HTTPURL?] {
        [vendors.googleDecodeURL, vendors.googleStatusURL, vendors.googleMetadataURL, vendors.turnstileURL]
    }

    /// A candidate in a folder of its own may name a copy.
    private static func areAlike(_ first: [FileReference?], _ second: [FileReference?]) -> Bool {
        first.elementsEqual(second) { one, other in
            guard let one, let other, one != other else { return one == other }
            guard let bytes = try? File.read(one.path, limit: 16 << 20) else { return false }
            return bytes == (try? File.read(other.path, limit: 16 << 20))
        }
    }
}

extension SignalSettings {
    fileprivate func raiseMore(than other: SignalSettings) -> Bool {
        let limits = zip([sharedKey, manyNetworks, manyUsers], [other.sharedKey, other.manyNetworks, other.manyUsers])
        return !other.enabled.isSuperset(of: enabled)
            || limits.contains { $0.count < $1.count || $0.period > $1.period }
    }
}

extension Rate {
    fileprivate func isStricter(than other: Rate) -> Bool {
        Double(count) / Double(period.milliseconds) < Double(other.count) / Double(other.period.milliseconds)
    }
}
