import Policy

/// One kind of credentials.
///
/// `verify` checks all that can be checked without using anything up, so that a forgery costs its victim nothing.
/// `confirm` then spends what is single-use.
package protocol Authenticator: AnyObject {
    associatedtype Verified: Claim

    func isPresented(in context: RequestContext) -> Bool
    func verify(_ context: RequestContext, for needs: CredentialNeeds, _ record: inout RequestRecord)
        async throws(Failure) -> Verified
    func confirm(_ claim: Verified, _ context: RequestContext, _ record: inout RequestRecord)
        async throws(Failure) -> Principal
    /// Both steps. As a requirement, it costs a request one dynamic call and not two.
    func authenticate(_ context: RequestContext, for needs: CredentialNeeds, _ record: inout RequestRecord)
        async -> Authentication
}

/// Credentials whose signatures hold, and of which nothing has been spent.
package protocol Claim {
    /// Whom the request would be from; nil when even that takes the store.
    var principal: Principal? { get }
}

extension Authenticator {
    package func authenticate(_ context: RequestContext, for needs: CredentialNeeds, _ record: inout RequestRecord)
        async -> Authentication
    {
        let claim: Verified
        do { claim = try await verify(context, for: needs, &record) } catch { return .failed(error) }
        do { return .proved(try await confirm(claim, context, &record)) } catch { return claim.unconfirmed(for: error) }
    }
}

extension Claim {
    /// What it comes to when it cannot be confirmed.
    func unconfirmed(for failure: Failure) -> Authentication {
        guard failure.kind == .outage, let principal else { return .failed(failure) }
        return .unconfirmed(principal, outage: failure)
    }
}

/// The kinds of credentials that an app may bring, of which the first one presented decides.
package final class AppAuthenticators {
    private let all: [any Authenticator]

    package init(_ all: [any Authenticator]) { self.all = all }

    package func presented(in context: RequestContext) -> (any Authenticator)? {
        all.first { $0.isPresented(in: context) }
    }
}
