import HTTP
import Policy
import Primitives
import Store

/// Permission to send one particular request later, when the app can no longer sign it.
struct Grant {
    let installID: String
    /// A hash of the method, host and target.
    let scope: String
    let bodyDigest: Bytes?
    let issued: Timestamp
    let expires: Timestamp
    let uses: Int
    /// As in the token that asked for it, so that a grant cannot bring back a verdict that no longer counted.
    let isWithoutVerdict: Bool
    /// The store's epoch as it was issued. It orders the grant and a loss that share a millisecond.
    var epoch: String?

    static func scope(of request: RequestHead) -> String {
        ("\(request.method) \(RouteTable.hostName(request.host.text) ?? "") ".bytes + request.target).sha256.base64URL
    }

    fileprivate var encoded: Bytes {
        JSON.of([
            "install": installID, "scope": scope, "body": bodyDigest?.base64URL, "issued": issued.milliseconds,
            "expires": expires.milliseconds, "uses": uses, "play": !isWithoutVerdict, "epoch": epoch,
        ]).encoded
    }
}

extension Grant {
    fileprivate init?(_ stored: Bytes) {
        guard let json = try? JSON(parsing: stored), let id = json["install"].string, let scope = json["scope"].string,
            let issued = json["issued"].int, let expires = json["expires"].int, let uses = json["uses"].int
        else { return nil }
        self.init(
            installID: id, scope: scope, bodyDigest: json["body"].string?.base64Decoded,
            issued: Timestamp(milliseconds: issued), expires: Timestamp(milliseconds: expires), uses: uses,
            isWithoutVerdict: json["play"].bool != true, epoch: json["epoch"].string)
    }
}

/// Keeps grants, and counts their uses.
package final class Grants {
    private let store: any Store

    package init(store: any Store) { self.store = store }

    /// Gives the secret that stands for the grant.
    func add(_ grant: Grant) async throws(Failure) -> Bytes {
        let secret = Bytes.random(32)
        var grant = grant
        grant.epoch = store.knownEpoch?.id
        _ = try await fromStore {
            try await store.compareAndSwap(
                StoreKey.grant(secret), from: nil, to: grant.encoded, ttl: grant.expires - grant.issued)
        }
        return secret
    }

    func grant(named name: String) async throws(Failure) -> Grant? {
        try await fromStore { try await store.value(name) }.flatMap(Grant.init)
    }

    func use(_ grant: GrantTerms, at now: Timestamp) async throws(Failure) {
        let count = try await fromStore {
            try await store.increment(
                StoreKey.uses(ofGrant: grant.name), limit: grant.uses, ttl: grant.expires - now + .minutes(1))
        }
        guard count != nil else { throw Failure(.grantInvalid, "used_up", "expected at most \(grant.uses) uses") }
        let isAfterLoss = store.knownEpoch.map { $0.id == grant.epoch || grant.issued > $0.lostAt } ?? true
        guard isAfterLoss, grant.issued >= grant.installEnrolledAt else {
            throw Failure(.grantInvalid, "epoch", "the store may have lost count of this grant's uses")
        }
    }
}
