import Gateway
import Policy
import Primitives
import Store

package struct UnattestedSetup: PlatformSetup {
    package init(_ policy: Policy, files: inout FileLoader) {}

    /// A step-up and a user's exception both begin with a reply that names the user.
    package static func warnings(about policy: Policy, at now: Timestamp) -> [String] {
        let open = policy.routes.all.filter { !$0.isPublic }.map(\.requirements).filter {
            $0.enforcedShare == 0 || $0.tier == Tiers.unproven && $0.proof <= .signed && $0.maxAttestationAge == nil
        }
        return policy.apps.filter { app in app.takesUnattested && !open.contains { $0.apps?.contains(app.name) ?? true }
        }
        .map { "installs of \($0.name) without evidence can sign in nowhere; give its login `tier: unproven`" }
    }

    package func adapter(_ dependencies: PlatformDependencies) -> any PlatformAdapter {
        UnattestedAdapter(policy: dependencies.policy)
    }
}

/// A key and nothing else, for devices that can give no evidence. A script can make one too.
final class UnattestedAdapter: PlatformAdapter {
    let platform: Platform = .unattested
    private let policy: Policy

    init(policy: Policy) { self.policy = policy }

    func verify(enrolment fields: RequestFields, binding: Binding, _ context: RequestContext, note: inout String?)
        async throws(Failure) -> Pending<Enrolment>
    {
        let name = try fields.text("app")
        guard policy.app(named: name)?.takesUnattested == true else {
            throw Failure(
                .evidenceInvalid, "unattested_off", "expected an app with `unattested: true`, saw \(name.clipped())")
        }
        let install = Install(id: binding.key.thumbprint, app: name, platform: platform.rawValue, at: context.now)
        return Pending(known: Enrolment(install, fresh: FreshFacts()))
    }

    func verify(evidence: String, of install: Install, binding: Binding, _ context: RequestContext, note: inout String?)
        throws(Failure) -> Pending<FreshFacts>
    {
        throw Failure(.evidenceInvalid, "unattested", "expected no evidence from this install; enrol a new key with it")
    }

    func renewalWithoutEvidence(of install: Install, _ context: RequestContext, note: inout String?) throws(Failure)
        -> Renewal
    {
        try checkCredential(of: install, at: context.now, note: &note)
        return .asStored
    }

    func checkCredential(of install: Install, at now: Timestamp, note: inout String?) throws(Failure) {
        guard policy.app(named: install.app)?.takesUnattested != true else { return }
        throw Failure(.installUnknown, "app_removed", "\(install.app) no longer takes installs without evidence")
    }
}
