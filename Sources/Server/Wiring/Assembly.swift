import Gateway
import HTTP
import Net
import Policy
import Primitives
import Store

/// One loop's components for one configuration, each given only what it uses. A reload builds another.
final class Assembly {
    /// Every platform. A new one adds its line here.
    static let platforms: [any PlatformSetup.Type] = [
        AppleSetup.self, AndroidSetup.self, WebSetup.self, DebugSetup.self,
    ]

    let configuration: Configuration
    let pipeline: Pipeline
    /// In the order of the policy's `forward_auth`.
    let forwardAuth: [ForwardAuthHandler]
    let platforms: Platforms
    let sealSecrets: SealSecrets
    let upstreams: [(name: String, client: any UpstreamClient)]
    let deviceMarks: DeviceMarkWriter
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
        let keepsKeys = previous?.configuration.snapshot.tokenKeys.publicKeys == snapshot.tokenKeys.publicKeys
        let keepsSeals = previous?.configuration.policy.session.sealSecret == policy.session.sealSecret
        tokenCache = previous.flatMap { keepsKeys && keepsSeals ? $0.tokenCache : nil } ?? TokenCache()
        upstreams = zip(policy.upstreams, configuration.upstreams).map { upstream, settings in
            let earlier = previous?.upstreams.first { $0.name == upstream.name }?.client
            return (upstream.name, services.environment.connect(settings, state.loop, earlier))
        }

        let parts = Parts(configuration, state: state, services: services, tokenCache: tokenCache) { [lifetime] in
            !lifetime.isOver
        }
        platforms = parts.platforms
        sealSecrets = parts.sealSecrets
        callers = [parts.callers, parts.candidateCallers].compactMap { $0 }
        let contexts = ContextFactory(snapshot, tracing: configuration.tracing, clock: services.clock)
        deviceMarks = parts.deviceMarks
        singleSignOn = SingleSignOn(policy, callers: parts.callers, contexts: contexts)
        let admission = AdmissionControl(
            policy, queue: state.admissionQueue, inFlight: services.requests, tokens: tokenCache, on: state.loop)
        let authorizer = parts.authorizer()
        let sinks = parts.sinks()
        func pipeline(endpoints: [any PathEndpoint], responder: any Responder) -> Pipeline {
            Pipeline(
                contexts: contexts, admission: admission, router: Router(policy.routes, endpoints: endpoints),
                authorizer: authorizer, responder: responder, sinks: sinks)
        }
        self.pipeline = pipeline(endpoints: parts.endpoints(), responder: parts.forwarder(to: upstreams.map(\.client)))
        forwardAuth = policy.forwardAuth.map { settings in
            let responder = ForwardAuthResponder(dialect: settings.dialect)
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

/// The components that others are built from.
private struct Parts {
    let platforms: Platforms
    let callers: CallerAuthenticator
    let candidateCallers: CallerAuthenticator?
    let deviceMarks: DeviceMarkWriter
    let sealSecrets: SealSecrets
    private let configuration: Configuration
    private let state: LoopState
    private let services: Services
    private let bodies: BodyReader
    private let rates: RateLimiter
    private let limits: EndpointLimits
    private let challenges: Challenges
    private let replays: ReplayGuard
    private let grants: Grants
    private let issuer: TokenIssuer
    private let installs: InstallRepository
    private let devices: DeviceChecks
    private let classifier: Classifier
    private let reads: ReadOnlyResolver
    private let reports: UnavailableReports
    private let tokens: TokenAuthenticator
    private let apps: AppAuthenticators
    private let installParts: InstallParts

    init(
        _ configuration: Configuration, state: LoopState, services: Services, tokenCache: TokenCache,
        isCurrent: @escaping () -> Bool
    ) {
        self.configuration = configuration
        self.state = state
        self.services = services
        let snapshot = configuration.snapshot
        let policy = snapshot.policy
        let store = state.store
        let vendors = services.environment.vendors

        let webhook = AlertWebhook(
            policy.alerts, vendors: vendors, log: services.log, counters: state.counters, clock: services.clock,
            on: state.loop, while: { !state.isStopped })
        let alerts = Alerts(
            policy.alerts, store: store, shared: services.shared, webhook: webhook, log: services.log,
            counters: state.counters, clock: services.clock, on: state.loop)
        reports = UnavailableReports(policy, shared: services.shared, counters: state.counters, alerts: alerts)
        let traced: any VendorClient = configuration.tracing == nil ? vendors : TracedVendors(vendors)
        let dependencies = PlatformDependencies(
            policy: policy, store: store, loop: state.loop, clock: services.clock, vendors: traced,
            shared: services.shared, log: services.log, counters: state.counters, alerts: alerts, isCurrent: isCurrent)
        platforms = Platforms(snapshot.platforms, dependencies)
        callers = CallerAuthenticator(policy.callers, keys: snapshot.callerKeys, dependencies)
        candidateCallers = configuration.candidate.map {
            CallerAuthenticator($0.policy.callers, keys: $0.callerKeys, dependencies)
        }

        bodies = BodyReader(policy.limits, heldBytes: services.heldBodies, on: state.loop)
        rates = RateLimiter(store: store)
        limits = EndpointLimits(policy, rates: rates, revocations: services.revocations, shared: services.shared)
        challenges = Challenges(store: store, limits: limits, lifetime: policy.session.challengeTTL)
        replays = ReplayGuard(
            store: store, allowance: services.proofAllowance, ratePerInstall: policy.limits.proofsPerInstall,
            clocks: services.environment.clocks)
        grants = Grants(store: store)
        issuer = TokenIssuer(snapshot, store: store, revocations: services.revocations)
        installs = InstallRepository(store: store, retention: policy.retention, platforms: platforms)
        devices = DeviceChecks(platforms: platforms, store: store)
        deviceMarks = DeviceMarkWriter(platforms: platforms, dependencies)
        classifier = Classifier(
            policy, platforms: platforms, installs: installs, readsUserHistory: configuration.needsUserHistory)
        reads = ReadOnlyResolver(installs: installs, classifier: classifier)
        installParts = InstallParts(
            bodies: bodies, limits: limits, challenges: challenges, installs: installs, classifier: classifier,
            issuer: issuer)

        sealSecrets = SealSecrets(policy.session, store: store, shared: services.shared)
        let verifier = TokenVerifier(snapshot, cache: tokenCache, revocations: services.revocations, store: store)
        tokens = TokenAuthenticator(
            tokens: verifier, proofs: state.proofs,
            seals: SealVerifier(methods: policy.session.sealedMethods, secrets: sealSecrets, tokens: verifier),
            replays: replays, challenges: challenges, bodies: bodies,
            attestedRequests: AttestedRequests(
                platforms: platforms, installs: installs, classifier: classifier, replays: replays,
                challenges: challenges, issuer: issuer, devices: devices))
        let byGrant = GrantAuthenticator(
            grants: grants, bodies: bodies, platforms: platforms, installs: installs, classifier: classifier,
            issuer: issuer)
        apps = AppAuthenticators(
            [tokens, byGrant] + platforms.all.flatMap { [installParts] in $0.authenticators(installParts) })
    }

    func authorizer() -> Authorizer {
        Authorizer(
            judge: configuration.snapshot.judge, apps: apps, callers: callers,
            graphQL: GraphQLInspector(persisted: configuration.snapshot.persistedOperations, bodies: bodies),
            resolver: LiveResolver(reads: reads, rates: rates, grants: grants))
    }

    func endpoints() -> [any PathEndpoint] {
        let steps = SessionSteps(
            proofs: state.proofs, replays: replays, challenges: challenges, classifier: classifier, issuer: issuer,
            seals: SealIssuer(
                methods: configuration.policy.session.sealedMethods, secrets: sealSecrets, store: state.store),
            observations: TierObservations(log: services.log, counters: state.counters, versions: services.versions))
        return [
            ChallengeEndpoint(bodies: bodies, challenges: challenges),
            EnrollEndpoint(
                bodies: bodies, limits: limits, platforms: platforms, installs: installs, devices: devices, steps: steps
            ),
            SessionEndpoint(
                bodies: bodies, limits: limits, platforms: platforms, installs: installs, devices: devices, steps: steps
            ),
            GrantEndpoint(bodies: bodies, tokens: tokens, reads: reads, rates: rates, grants: grants),
            KeysEndpoint(),
        ] + platforms.all.flatMap { $0.endpoints(installParts) }
    }

    func forwarder(to clients: [any UpstreamClient]) -> Forwarder {
        let policy = configuration.policy
        let directives = ResponseDirectives(
            store: state.store, retention: policy.retention.history, reports: reports, clock: services.clock)
        return Forwarder(
            policy.upstreams, clients: clients, directives: directives, classifier: classifier, streams: state.streams,
            on: state.loop)
    }

    func sinks() -> [any TelemetrySink] {
        var sinks: [any TelemetrySink] = [reports, state.requestMetrics, state.accessLog]
        if !configuration.policy.callers.isEmpty { sinks.append(state.callerMetrics) }
        let hasConsole = configuration.policy.admin != nil
        if hasConsole { sinks += [state.figures, state.refusals] }
        if let tracing = configuration.tracing {
            sinks.append(RequestSpans(tracing, exporter: services.spans, on: state.loop))
        }
        if let candidate = configuration.candidate, let candidateCallers {
            sinks.append(
                CandidateComparison(
                    candidate.policy, apps: apps, callers: candidateCallers, reads: reads, counters: state.counters,
                    versions: services.versions, figures: hasConsole ? state.figures : nil, on: state.loop))
        }
        return sinks
    }
}

extension InstallService {
    /// For an operator's look at stored installs, which reads none of the policy's files and calls no vendor.
    package init(store: any Store, policy: Policy, on loop: EventLoop, clock: @escaping WallClock) {
        var files = FileLoader { _ in throw OperatorError("no file is read") }
        let platforms = Platforms(
            Assembly.platforms.map { $0.init(policy, files: &files) },
            PlatformDependencies(policy: policy, store: store, loop: loop, clock: clock))
        self.init(store: store, policy: policy, platforms: platforms, on: loop, clock: clock)
    }
}
