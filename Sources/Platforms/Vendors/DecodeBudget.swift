import Gateway
import Policy
import Primitives
import Store

/// The tokens that one app may have a vendor decode in a day, shared by the fleet. The day is Google's.
package struct DecodeBudget {
    /// The raw value starts the names of its counts in the store.
    enum Vendor: String {
        case google = "decodes"
        case turnstile = "turnstile-checks"

        fileprivate var unit: String { self == .google ? "decodes" : "Turnstile checks" }
    }
    /// Whose share a decode is taken from.
    enum Spender: Equatable {
        /// A newcomer with nothing but its token, which anyone can make up.
        case unproven
        /// A newcomer whose hardware chain has verified.
        case attestedKey
        /// One that has had a verdict.
        case install(String)
    }

    /// The attestation key of an install's chain. One that was provisioned remotely is one phone's, and one from the
    /// factory may be that of a hundred thousand.
    struct Key {
        fileprivate let name: String
        fileprivate let isOnePhones: Bool

        init?(in facts: Facts) {
            guard let digest = facts[.attestationKey].first else { return nil }
            name = String(digest.prefix(32))
            isOnePhones = facts[.provisioning] == ["remote"]
        }
    }

    private let app: String
    private let vendor: Vendor
    private let daily: Int
    private let day: Int
    private let remaining: TimeSpan

    init(app: String, daily: Int, of vendor: Vendor, at now: Timestamp) {
        let reset = PacificTime.nextMidnight(after: now)
        self.app = app
        self.vendor = vendor
        self.daily = daily
        day = reset.seconds / 86400
        remaining = reset - now
    }

    /// What enrolments may spend; the rest is kept for installs that are enrolled.
    private var forEnrolment: Int { max(1, daily * 7 / 10) }
    private var perAddress: Int { max(10, daily / 20) }
    private var perInstall: Int { max(10, daily / 100) }

    /// The narrowest share is charged first, so that whoever has used theirs up takes nothing from the wider ones.
    func charge(_ spender: Spender, under key: Key? = nil, at address: IPAddress, in store: any Store, alerts: Alerts?)
        async throws(Failure)
    {
        if case .install(let id) = spender {
            guard try await take("install:" + id, limit: perInstall, from: store) != nil else {
                throw failure(.rateLimited, "decode_share", limit: perInstall)
            }
            if let key { try await chargeEnrolled(under: key, in: store, alerts: alerts) }
        } else {
            try await chargeNewcomer(spender, under: key, at: address, in: store, alerts: alerts)
        }
        guard let spent = try await take("all", limit: daily, from: store) else {
            throw failure(.vendorUnavailable, "decode_budget", limit: daily)
        }
        if spent * 10 >= daily * 8 {
            alerts?.raise(.decodeBudget, app: app, "\(spent) of \(daily) daily \(vendor.unit) are spent")
        }
    }

    /// A factory key may be that of a whole fleet, so one that has had a quarter is only kept from the last fifth.
    private func chargeEnrolled(under key: Key, in store: any Store, alerts: Alerts?) async throws(Failure) {
        let limit = key.isOnePhones ? 3 * perInstall : max(1, daily / 4)
        guard try await take("key:" + key.name, limit: limit, from: store) == nil else { return }
        if !key.isOnePhones, try await fromStore({ try await spent(in: store) }) * 10 < daily * 8 { return }
        throw shareSpent(by: key, limit: limit, alerts: alerts)
    }

    private func shareSpent(by key: Key, limit: Int, alerts: Alerts?) -> Failure {
        if !key.isOnePhones {
            alerts?.raise(
                .decodeBudget, app: app,
                "installs under the attestation key \(key.name)… have spent their \(limit) \(vendor.unit)")
        }
        return failure(.rateLimited, "decode_share", limit: limit)
    }

    private func chargeNewcomer(
        _ spender: Spender, under key: Key?, at address: IPAddress, in store: any Store, alerts: Alerts?
    ) async throws(Failure) {
        let perKey = max(1, key?.isOnePhones == true ? min(perInstall, forEnrolment / 2) : forEnrolment / 2)
        // Looked at first, since such installs keep asking, and would use up their addresses' shares for nothing.
        if let key, try await fromStore({ try await count("new-key:" + key.name, in: store) }) >= perKey {
            throw shareSpent(by: key, limit: perKey, alerts: alerts)
        }
        // An IPv6 site has a /48, with many subscribers' worth of addresses. Junk and phones at one do not share.
        let source = (spender == .unproven ? "new:" : "attested:") + address.bytes.prefix(6).hex
        var hasShare = try await take(source, limit: perAddress, from: store) != nil
        if !hasShare, spender == .attestedKey {
            hasShare = try await take("busy-addresses", limit: forEnrolment / 4, from: store) != nil
        }
        guard hasShare else { throw failure(.rateLimited, "decode_share", limit: perAddress) }
        if let key, try await take("new-key:" + key.name, limit: perKey, from: store) == nil {
            throw shareSpent(by: key, limit: perKey, alerts: alerts)
        }
        if spender == .unproven {
            let limit = try await max(1, forEnrolment / 2) + fromStore { try await count("vindicated", in: store) }
            guard try await take("unproven", limit: limit, from: store) != nil else {
                alerts?.raise(
                    .decodeBudget, app: app, "junk tokens have spent half of the \(vendor.unit) for enrolment")
                throw failure(.vendorUnavailable, "decode_budget", limit: limit)
            }
        }
        guard try await take("new", limit: forEnrolment, from: store) != nil else {
            alerts?.raise(
                .decodeBudget, app: app, "enrolments have spent their \(forEnrolment) of \(daily) daily \(vendor.unit)")
            throw failure(.vendorUnavailable, "decode_budget", limit: forEnrolment)
        }
    }

    /// A token that came without a chain was genuine, so it does not count as junk.
    func creditGenuineToken(in store: any Store) async { _ = try? await take("vindicated", limit: daily, from: store) }

    func spent(in store: any Store) async throws -> Int { try await count("all", in: store) }

    private func name(of part: String) -> String {
        StoreKey.budget(of: vendor.rawValue, app: app, day: day, share: part)
    }

    private func count(_ part: String, in store: any Store) async throws -> Int {
        try await store.value(name(of: part))?.slice.decimal ?? 0
    }

    private func take(_ part: String, limit: Int, from store: any Store) async throws(Failure) -> Int? {
        try await fromStore {
            try await store.increment(
                name(of: part), limit: limit, ttl: remaining + .hours(1))
        }
    }

    private func failure(_ code: RefusalCode, _ reason: String, limit: Int) -> Failure {
        Failure(
            code, reason, "expected at most \(limit) \(vendor.unit) a day",
            retryAfter: min(remaining + .minutes(10), .hours(1)).jittered)
    }
}
