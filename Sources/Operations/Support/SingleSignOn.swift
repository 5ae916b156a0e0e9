import Gateway
import HTTP
import Policy
import Primitives

/// Finds who is using the admin listener, from the JWT that the company's access proxy sends.
package final class SingleSignOn {
    package enum Outcome {
        /// With no role, they are signed in and may do nothing.
        case signedIn(subject: String, email: String?, role: Policy.Admin.Role?)
        case refused(Failure)
    }

    private let settings: Policy.Admin.SingleSignOn
    private let caller: Caller
    private let callers: CallerAuthenticator
    private let contexts: ContextFactory

    /// Nil when the policy has none.
    package init?(_ policy: Policy, callers: CallerAuthenticator, contexts: ContextFactory) {
        guard let settings = policy.admin?.singleSignOn,
            let caller = policy.callers.first(where: { $0.name == settings.caller })
        else { return nil }
        self.settings = settings
        self.caller = caller
        self.callers = callers
        self.contexts = contexts
    }

    package func identify(_ exchange: any Exchange) async -> Outcome {
        let context = contexts.context(for: exchange)
        if case .failed(let failure) = await callers.authenticate(context, among: [caller]) { return .refused(failure) }
        let claims = callers.loginClaims(of: caller, in: context)
        let email = claims["email"].string?.clipped()
        guard let subject = claims["sub"].string ?? email, !subject.isEmpty else {
            return .refused(Failure(.callerInvalid, "malformed", "expected a JWT with a sub, for the audit log"))
        }
        // Text is one group, even with spaces: "platform interns" is not "platform".
        return .signedIn(
            subject: subject, email: email, role: settings.role(for: claims.claim(at: settings.claim).claimValues))
    }
}
