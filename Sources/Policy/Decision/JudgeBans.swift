import Primitives

/// What an operator has put against an install, its latest user or its device.
package enum Sanction: Equatable, Sendable {
    case revoked(at: Timestamp)
    /// A shared install had another user before, who is not banned and may sign in again.
    case userBanned(at: Timestamp, isShared: Bool)
    case deviceMarked(install: String)
    /// By the number of a block on the key or the network under which it enrolled.
    case blocked(by: UInt64)

    package var isShared: Bool { if case .userBanned(_, true) = self { true } else { false } }
}

/// Bans. The store and the vendors only report a `Sanction`; what follows from it is decided here.
extension Judge {
    package static func refusal(for sanction: Sanction) -> Failure {
        switch sanction {
        case .revoked(let time): .revoked(at: time)
        case .userBanned(let time, _): .userBanned(at: time)
        case .deviceMarked(let id):
            Failure(.deviceBanned, "marked", "the device carries the mark; unrevoking \(id) lifts it")
        case .blocked(let number):
            Failure(
                .blocked, "block", "the block \(Bytes(bigEndian: number, count: 6).hex) covers its key or its network")
        }
    }

    /// Throws where no request could pass, so that no token, proof or vendor's call is spent on it.
    package static func screen(_ sanction: Sanction?) throws(Failure) {
        if let sanction, !sanction.isShared { throw refusal(for: sanction) }
    }

    /// Nil when no ban stands in the request's way. A shared install may only sign in.
    @inline(__always)
    func decideBan(_ input: borrowing Input, on route: Route) -> Step? {
        guard let claims = input.authentication.principal?.app?.claims, let sanction = claims.block ?? claims.sanction
        else { return nil }
        if sanction.isShared {
            guard let answer = input.answer(to: .signIn) else { return .ask(.signIn) }
            if case .flag(true) = answer { return nil }
            if case .failed(let outage) = answer { return applyMode(to: outage, input, on: route) }
        }
        return applyMode(to: Self.refusal(for: sanction), input, on: route)
    }

    /// What the API's reply has shown about the user behind a request.
    package enum ReplyFinding {
        case clear
        case sanctioned(Sanction)
        /// The store could not say whether the user is banned.
        case unknown(outage: Failure)
        /// Nor whether they may take back an install whose user is.
        case unknownOnSharedInstall(outage: Failure)
    }

    /// Whether a ban keeps the API's reply from this client. Bans do not reach callers.
    package static func withholdsReplies(
        after decision: Decision, on route: Route, from client: IPAddress, under relaxation: Relaxation?
    ) -> Bool {
        if case .allow(.caller, _) = decision { return false }
        guard route.requirements.areEnforced(under: relaxation) else { return false }
        return !route.requirements.isPartlyEnforced || route.requirements.isEnforced(for: client)
    }

    /// What the client gets in place of the API's reply, where replies are withheld. Nil if the reply goes on.
    package static func refusal(ofReply finding: ReplyFinding, after decision: Decision, on route: Route) -> Failure? {
        switch finding {
        case .clear: return nil
        case .sanctioned(let sanction): return refusal(for: sanction)
        case .unknownOnSharedInstall(let outage): return outage
        case .unknown(let outage):
            // Only a request that needed the store to pass is stopped by its outage.
            guard case .allow(let principal, _) = decision else { return nil }
            return OutageRule.failsOpen(outage, for: principal, on: route) ? nil : outage
        }
    }
}
