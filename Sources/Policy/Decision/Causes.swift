/// Why evidence is not there, where a tier is missed for want of it.
package enum MissingEvidence: String, CaseIterable, Sendable {
    case chainRevoked = "chain_revoked"
    case chainUntrusted = "chain_untrusted"
    case noKeyAttestation = "no_key_attestation"
    case noVerdict = "no_verdict"
    /// The evidence is there, and silent on this fact.
    case unreported

    /// `fact` is the first that fell short.
    fileprivate init?(_ fact: Fact, in facts: Facts, on platform: Platform) {
        if facts.hasRevokedChain {
            self = .chainRevoked
        } else if !facts[fact].isEmpty {
            return nil
        } else if platform == .android, Fact.fromKeyAttestation.contains(fact), facts[.key].isEmpty {
            self = facts.chainFault == nil ? .noKeyAttestation : .chainUntrusted
        } else if Fact.fromPlay.contains(fact), !facts.canRenewEvidence(on: platform) {
            self = .noVerdict
        } else if fact == .device {
            // A verdict without a label is Play's way to say no.
            return nil
        } else {
            self = .unreported
        }
    }

    fileprivate func text(for facts: Facts) -> String {
        switch self {
        case .chainRevoked: "; its key attestation is on Google's revocation list"
        case .chainUntrusted: "; its key attestation did not count (\(facts.chainFault ?? ""))"
        case .noKeyAttestation: "; the phone gave no key attestation"
        case .noVerdict: "; the phone gave no Play verdict"
        case .unreported: ""
        }
    }
}

extension Facts {
    /// Stored beside the facts.
    package static let chainFaultName: String = "chain_fault"
    package static let revokedChain: String = "revoked"

    /// Why the key attestation that the phone sent does not count.
    package var chainFault: String? {
        get { self[.key].isEmpty ? values[Self.chainFaultName]?.first : nil }
        set { values[Self.chainFaultName] = newValue.map { [$0] } }
    }

    package var hasRevokedChain: Bool { chainFault == Self.revokedChain }
}

extension Failure {
    /// A missed tier, with why the fact in its `reason` is not there.
    func explained(by facts: Facts, on platform: Platform) -> Failure {
        guard let fact = Fact(rawValue: reason), let missing = MissingEvidence(fact, in: facts, on: platform) else {
            return self
        }
        return Failure(
            code, reason, detail + missing.text(for: facts), kind: kind, retryAfter: retryAfter, remedy: remedy,
            subreason: missing.rawValue)
    }

    package static let unreadGraphQL: String = "graphql_unreadable"

    /// For the refusal of a GraphQL rule, which applies only because the request could not be read.
    fileprivate func blaming(unreadGraphQL why: String, rule: Route) -> Failure {
        let demands: [RefusalCode] = [
            .credentialsMissing, .proofMissing, .evidenceRequired, .attestationStale, .tierInsufficient,
            .stepUpRequired, .appNotAllowed, .grantNotAllowed,
        ]
        guard demands.contains(code) || reason == Self.unreadGraphQL else { return self }
        return Failure(
            code, Self.unreadGraphQL,
            "the GraphQL request could not be read (\(why)), so \(rule.name) applies: \(detail)",
            kind: kind, retryAfter: retryAfter, remedy: remedy)
    }
}

extension Decision {
    /// Names the true cause where `part` of the match objects only because its GraphQL request could not be read.
    func explained(by match: RouteMatch, part: Route) -> Decision {
        guard let why = match.whyUnread, part.isRule || failure?.reason == Failure.unreadGraphQL else { return self }
        switch self {
        case .deny(let failure): return .deny(failure.blaming(unreadGraphQL: why, rule: part))
        case .allowUnverified(let failure): return .allowUnverified(failure.blaming(unreadGraphQL: why, rule: part))
        case .allow, .allowPublic: return self
        }
    }
}
