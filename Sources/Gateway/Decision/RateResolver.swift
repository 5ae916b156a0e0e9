import Policy
import Primitives
import Store

/// Finds the allowance that each of a request's charges falls on, and draws on them all.
package final class RateResolver {
    private static let partsOfATable: Int = 1024

    /// What the request gives for a rate that goes by a value.
    private struct Given {
        let value: CountedValue
        /// Whom it is counted as, where its install has signed in with that value.
        var owner: String?
    }

    private let store: any Store
    private let secrets: RateSecret
    private let installs: InstallRepository
    private let bodies: BodyReader

    package init(store: any Store, secrets: RateSecret, installs: InstallRepository, bodies: BodyReader) {
        self.store = store
        self.secrets = secrets
        self.installs = installs
        self.bodies = bodies
    }

    func draw(_ charges: [RateCharge], of principal: Principal?, _ context: RequestContext) async throws(Failure)
        -> Judge.Answer
    {
        let ledger = context.rates ?? RateLedger(store: store)
        context.rates = ledger
        var given: [Given?] = []
        for charge in charges { given.append(try await value(for: charge, of: principal, context)) }
        let guarding = charges.indices.filter { charges[$0].key.value != nil && charges[$0].statuses != nil }
        var install: Install?
        if let id = principal?.app?.claims.id, !guarding.isEmpty || charges.contains(where: { $0.key == .user }) {
            if context.install == nil { context.install = try await installs.install(id)?.install }
            install = context.install
            context.user = install?.users.last?.id
        }
        let secret = charges.contains(where: \.needsSecret) ? try await secrets.secret() : []
        for index in guarding {
            guard let install, let value = given[index]?.value else { continue }
            let plain = charges[index].digest(of: value.plain, key: secret)
            let exact = charges[index].digest(of: value.exact, key: secret)
            ledger.signInValues.append(Install.knownValue(plain: plain, exact: exact))
            switch install.acquaintance(plain: plain, exact: exact) {
            case .exact: given[index]?.owner = "owner \(install.id) \(plain)"
            case .alike(let user): given[index]?.owner = "owner \(user) \(plain)"
            case nil: break
            }
        }
        // A guesser may share the owner's network too. Every value must be the owner's, or it could be a guess itself.
        let owners = guarding.compactMap { given[$0] }.map(\.owner)
        let owner = owners.contains(nil) ? nil : owners.first ?? nil
        let client = principal?.rateKey ?? ""
        let draws = zip(charges, given).map { charge, given -> RateDraw in
            func inTable(_ subject: String?) -> RateDraw {
                let subject = subject ?? (principal == nil ? "network \(context.client.network)" : "client " + client)
                let digest = subject.hmacSHA256(key: secret)
                let part = Int(digest.suffix(2).bigEndianValue) % Self.partsOfATable
                return charge.draw(on: .table(entry: charge.entry, part: part), member: digest.prefix(9).base64URL)
            }
            // Not where successes count: those are what a signed-in user could run up with any value.
            let asOwner = charge.statuses?.allSatisfy { $0 >= 300 } == true ? owner : nil
            switch charge.key {
            case .install: return charge.draw(on: .route(charge.entry, client: client))
            case .caller: return charge.draw(on: .caller(charge.owner, client: principal?.caller?.client ?? ""))
            case .user:
                if let user = install?.users.last { return charge.draw(on: .user(user.id, route: charge.entry)) }
                // Whoever has no user yet is held to a user's rate alone.
                return charge.draw(on: .route(charge.entry, client: "unnamed:" + client))
            case .route: return asOwner.map(inTable) ?? charge.draw(on: .route(charge.entry, client: "all"))
            case .network: return inTable(asOwner ?? "network \(context.client.network)")
            case .attestationKey: return inTable(asOwner ?? charge.attestationKey.map { "key " + $0 })
            case .value: return inTable(given.map { $0.owner ?? "value " + $0.value.folded })
            }
        }
        return try await ledger.draw(draws, for: charges)
    }

    private func value(for charge: RateCharge, of principal: Principal?, _ context: RequestContext)
        async throws(Failure) -> Given?
    {
        guard let wanted = charge.key.value else { return nil }
        var body = Bytes()
        if CountedValue.needsBody(for: wanted, of: context) {
            guard context.bringsBody else {
                throw Failure(
                    .bodyUnavailable, "forward_auth", "a rate limit goes by \(wanted), and this proxy sends no body")
            }
            body = try await bodies.wholeBody(of: context, identity: principal?.app?.claims.id)
        }
        return try CountedValue(wanted, in: context.request, body: body).map { Given(value: $0) }
    }
}

extension RateCharge {
    fileprivate var entry: String { owner + label }

    fileprivate var needsSecret: Bool { key == .network || key == .attestationKey || key.value != nil }

    fileprivate func draw(on bucket: StoreKey.RateBucket, member: String? = nil) -> RateDraw {
        RateDraw(bucket.name, member: member, count: rate.count, period: rate.period, times: runs)
    }

    /// It holds for this route alone. On another, the same field may name someone else than the user who calls.
    fileprivate func digest(of value: String, key secret: Bytes) -> String {
        "known \(owner)\n\(key)\n\(value)".hmacSHA256(key: secret).prefix(12).base64URL
    }
}

extension Principal {
    fileprivate var rateKey: String {
        switch self {
        case .app(let app): app.claims.id
        case .caller(let principal): principal.caller.name + ":" + StoreKey.digest(principal.client)
        }
    }
}
