import Gateway
import HTTP
import Policy
import Primitives
import Store

/// Whether a candidate would still take an install's evidence for its app's. Tokens do not say which App ID,
/// certificate or origin that evidence named, so the judge cannot tell.
final class CandidateIdentities {
    private enum Fate {
        case kept, lost
        /// It differs among the app's installs, or they would have to enrol as another app's.
        case uncertain
    }

    private let apps: [App]
    private let installs: InstallRepository
    /// By app and platform, which only a verified token can name.
    private var fates: [String: Fate] = [:]

    init(_ candidate: Policy, installs: InstallRepository) {
        apps = candidate.apps
        self.installs = installs
    }

    /// Throws if it would not. False if that cannot be known.
    func confirm(_ claims: InstallClaims, _ context: RequestContext) async throws(Failure) -> Bool {
        let key = claims.app + " " + claims.platform.rawValue
        var found = fates[key] ?? fate(of: liveIdentities(of: claims, context), claims, at: context.now)
        fates[key] = found
        if found == .uncertain, let own = await identity(of: claims, context) {
            found = fate(of: [own], claims, at: context.now)
        }
        guard found != .lost else {
            throw Failure(.appMismatch, "not_listed", "no app of the candidate is the one that the evidence names")
        }
        return found == .kept
    }

    private func liveIdentities(of claims: InstallClaims, _ context: RequestContext) -> Set<String> {
        context.snapshot.policy.app(named: claims.app)?.identities(on: claims.platform, at: context.now) ?? []
    }

    private func fate(of identities: Set<String>, _ claims: InstallClaims, at now: Timestamp) -> Fate {
        let takers = apps.map { (name: $0.name, identities: $0.identities(on: claims.platform, at: now)) }
        if takers.contains(where: { $0.name == claims.app && $0.identities.isSuperset(of: identities) }) {
            return .kept
        }
        return takers.allSatisfy { $0.identities.isDisjoint(with: identities) } ? .lost : .uncertain
    }

    /// The store keeps no Android certificate.
    private func identity(of claims: InstallClaims, _ context: RequestContext) async -> String? {
        switch claims.platform {
        case .android, .unattested: return nil
        case .web: return context.request.headers["origin"]?.text.lowercased()
        case .apple, .debug:
            let install = try? await installs.activeInstall(claims.id).install
            return install?.appID ?? install?.credential
        }
    }
}
