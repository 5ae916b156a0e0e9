import Abuse
import Gateway
import HTTP
import Net
import Operations
import Platforms
import Policy
import Primitives
import Store

/// One loop's components for one configuration, each given only what it uses. A reload builds another.
final class Assembly {

    let configuration: Configuration
    let pipeline: Pipeline
    /// In the order of the policy's `forward_auth`.
    let forwardAuth: [ForwardAuthHandler]
    let platforms: PlatformAdapters
    let sealSecrets: SealSecrets
    let rateSecret: RateSecret
    let upstreams: [(name: String, client: any UpstreamClient)]
    let deviceMarks: DeviceMarkWriter
    let signIns: SignIns
    let alerts: Alerts
    let abuse: AbuseMonitor
    let singleSignOn: SingleSignOn?
    private let callers: [CallerAuthenticator]
    private let tokenCache: TokenCache
    private let lifetime: Lifetime = Lifetime()

    private final class Lifetime {
        var isOver: Bool = false
    }

    init(_ configuration: Configuration, state: LoopState, services: Services, replacing previous: Assembly?) {
        self.configuration = configuration
        let snapshot = configuration.snapshot
        let policy = snapshot.policy
        let keepsKeys =
            previous?.configuration.tokenKeys.areSame(as: configuration.tokenKeys) == true
            && previous?.configuration.policy.publicURLs.first?.origin == policy.publicURLs.first?.origin
        let keepsSeals = previous?.configuration.policy.session.sealSecret == policy.session.sealSecret
        tokenCache = previous.flatMap { keepsKeys && keepsSeals ? $0.tokenCache : nil } ?? TokenCache()
        upstreams = zip(policy.upstreams, configuration.upstreams).map { upstream, settings in
            let earlier = previous?.upstreams.first { $0.name == upstream.name }?.client
            return (upstream.name, services.environment.connect(settings, state.loop, earlier))
        }

        let parts = Components(configuration, state: state, services: services, tokenCache: tokenCache) { [lifetime] in
            !lifetime.isOver
        }
        platforms = parts.platforms
        sealSecrets = parts.sealSecrets
        rateSecret = parts.rateSecret
        callers = [parts.callers, parts.candidateCallers].compactMap { $0 }
        let sampler = configuration.tracing.map { Sampler(share: $0.share, followsParent: $0.followsParent) }
        let contexts = ContextFactory(
            snapshot, sampler: sampler, overrides: services.fleet.overrides, clock: services.clock)
        deviceMarks = parts.deviceMarks
        signIns = parts.signIns
        alerts = parts.alerts
        abuse = parts.abuse
        singleSignOn = SingleSignOn(policy, callers: parts.callers, contexts: contexts)
        let admission = AdmissionControl(
            policy, queue: state.admissionQueue, inFlight: services.requests, workload: state.workload,
            tokens: tokenCache, on: state.loop)
        let authorizer = parts.authorizer()
        let sinks = parts.sinks()
        func pipeline(endpoints: [any PathEndpoint], responder: any Responder) -> Pipeline {
            Pipeline(
                contexts: contexts, admission: admission, router: Router(policy.routes, endpoints: endpoints),
                authorizer: authorizer, responder: responder, sinks: sinks)
        }
        self.pipeline = pipeline(endpoints: parts.endpoints(), responder: parts.forwarder(to: upstreams.map(\.client)))
        forwardAuth = policy.forwardAuth.map { settings in
            let responder = ForwardAuthResponder(settings, classifier: parts.classifier)
            return ForwardAuthHandler(
                settings, contexts: contexts, pipeline: pipeline(endpoints: [], responder: responder))
        }
    }

    func refreshCallerKeys() async { for authenticator in callers { await authenticator.refreshKeys() } }

    /// Requests in flight finish with these components; nothing is kept open afterwards.
    func retire() {
        lifetime.isOver = true
        for upstream in upstreams { upstream.client.retire() }
    }
}
