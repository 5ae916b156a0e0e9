import Abuse
import Gateway
import Platforms
import Policy
import Primitives
import Store
import Telemetry

/// What the steps of a pipeline are built from.
struct Components {
    let platforms: PlatformAdapters
    let callers: CallerAuthenticator
    let candidateCallers: CallerAuthenticator?
    let deviceMarks: DeviceMarkWriter
    let sealSecrets: SealSecrets
    let signIns: SignIns
    let classifier: Classifier
    let rateSecret: RateSecret
    let alerts: Alerts
    let abuse: AbuseMonitor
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
            policy.alerts, store: store, silences: services.alertSilences, webhook: webhook, log: services.log,
            counters: state.counters, clock: services.clock, on: state.loop)
        self.alerts = alerts
        abuse = AbuseMonitor(
            policy, state: services.abuse, store: store,
            outlets: AbuseMonitor.Outlets(alerts: alerts, log: services.log, counters: state.counters), on: state.loop)
        reports = UnavailableReports(
            policy, counts: services.unsupportedCounts, counters: state.counters, alerts: alerts)
        let traced: any VendorClient = configuration.tracing == nil ? vendors : TracedVendors(vendors)
        let dependencies = PlatformDependencies(
            policy: policy, store: store, loop: state.loop, clock: services.clock, vendors: traced,
            state: services.platforms, log: services.log, counters: state.counters, alerts: alerts, abuse: abuse,
            isCurrent: isCurrent
        )
        platforms = PlatformAdapters(configuration.platforms, dependencies)
        let fetcher = KeySetFetcher(
            cache: services.keySets, store: store, vendors: traced, clock: services.clock, log: services.log,
            counters: state.counters)
        callers = CallerAuthenticator(policy.callers, keys: configuration.callerKeys, fetcher: fetcher, on: state.loop)
        candidateCallers = configuration.candidate.map {
            CallerAuthenticator($0.policy.callers, keys: $0.callerKeys, fetcher: fetcher, on: state.loop)
        }

        bodies = BodyReader(policy.limits, heldBytes: services.heldBodies, on: state.loop)
        rates = RateLimiter(store: store, on: state.loop)
        rateSecret = RateSecret(policy, derivedFrom: configuration.tokenKeys.derivedSecrets, store: store)
        limits = EndpointLimits(policy, rates: rates, revocations: services.revocations, use: services.challengeUse)
        challenges = Challenges(store: store, limits: limits, lifetime: policy.session.challengeTTL)
        replays = ReplayGuard(
            store: store, allowance: services.proofAllowance, ratePerInstall: policy.limits.proofsPerInstall,
            clocks: services.environment.clocks)
        grants = Grants(store: store)
        issuer = TokenIssuer(
            policy, keys: configuration.tokenKeys, cache: tokenCache.upstreamTokens, store: store,
            revocations: services.revocations)
        installs = InstallRepository(
            store: store, retention: policy.retention, platforms: platforms, revocations: services.revocations,
            on: state.loop)
        signIns = SignIns(
            store: store, retention: policy.retention, memory: services.signIns, revocations: services.revocations,
            abuse: abuse, clock: services.clock, log: services.log)
        devices = DeviceChecks(platforms: platforms, store: store)
        deviceMarks = DeviceMarkWriter(
            policy, platforms: platforms, store: store, clock: services.clock, log: services.log, isCurrent: isCurrent)
        classifier = Classifier(
            policy, platforms: platforms, installs: installs, readsUserHistory: configuration.needsUserHistory)
        reads = ReadOnlyResolver(installs: installs, classifier: classifier)
        installParts = InstallParts(
            bodies: bodies, limits: limits, challenges: challenges, installs: installs, classifier: classifier,
            issuer: issuer, abuse: abuse)

        sealSecrets = SealSecrets(
            policy.session, keys: configuration.tokenKeys, store: store, cache: services.sealSecrets)
        let verifier = TokenVerifier(
            keys: configuration.tokenKeys, judge: snapshot.judge, cache: tokenCache, revocations: services.revocations,
            store: store
        ) { [classifier, clock = services.clock] claims async throws(Failure) in
            try await classifier.review(claims, at: clock())
        }
        tokens = TokenAuthenticator(
            tokens: verifier, proofs: state.proofs,
            seals: SealVerifier(methods: policy.session.sealedMethods, secrets: sealSecrets, tokens: verifier),
            replays: replays, challenges: challenges, bodies: bodies, issuer: issuer,
            attestedRequests: AttestedRequests(
                platforms: platforms, installs: installs, classifier: classifier, replays: replays,
                challenges: challenges, issuer: issuer, devices: devices, abuse: abuse))
        let byGrant = GrantAuthenticator(
            grants: grants, bodies: bodies, platforms: platforms, installs: installs, classifier: classifier,
            issuer: issuer)
        apps = AppAuthenticators(
            [tokens, byGrant] + platforms.withEndpoints.flatMap { [installParts] in $0.authenticators(installParts) })
    }

    func authorizer() -> Authorizer {
        Authorizer(
            judge: configuration.snapshot.judge, apps: apps, callers: callers,
            graphQL: GraphQLInspector(persisted: configuration.persistedOperations, bodies: bodies),
            bodyMethods: BodyMethodInspector(configuration.policy, bodies: bodies),
            resolver: LiveResolver(
                reads: reads,
                rates: RateResolver(store: state.store, secrets: rateSecret, installs: installs, bodies: bodies),
                grants: grants), abuse: abuse)
    }

    func endpoints() -> [any PathEndpoint] {
        let steps = SessionSteps(
            proofs: state.proofs, replays: replays, challenges: challenges, classifier: classifier, issuer: issuer,
            seals: SealIssuer(
                methods: configuration.policy.session.sealedMethods, secrets: sealSecrets, store: state.store),
            observations: TierObservations(log: services.log, counters: state.counters, versions: services.versions),
            abuse: abuse)
        return [
            ChallengeEndpoint(bodies: bodies, challenges: challenges),
            EnrollEndpoint(
                bodies: bodies, limits: limits, platforms: platforms, installs: installs, devices: devices, steps: steps
            ),
            SessionEndpoint(
                bodies: bodies, limits: limits, platforms: platforms, installs: installs, devices: devices, steps: steps
            ),
            GrantEndpoint(bodies: bodies, tokens: tokens, reads: reads, rates: rates, grants: grants, abuse: abuse),
            KeysEndpoint(configuration.tokenKeys),
        ] + platforms.withEndpoints.flatMap { $0.endpoints(installParts) }
    }

    func forwarder(to clients: [any UpstreamClient]) -> Forwarder {
        let policy = configuration.policy
        let directives = ResponseDirectives(
            store: state.store, retention: policy.retention.history, signIns: signIns, reports: reports, abuse: abuse,
            on: state.loop)
        return Forwarder(
            policy, clients: clients, directives: directives, classifier: classifier, streams: state.streams,
            workload: state.workload,
            on: state.loop)
    }

    func sinks() -> [any TelemetrySink] {
        var sinks: [any TelemetrySink] = [reports, state.requestMetrics, state.accessLog]
        if !configuration.policy.callers.isEmpty { sinks.append(state.callerMetrics) }
        let hasConsole = configuration.policy.admin != nil
        if hasConsole { sinks += [state.stats, state.refusals] }
        if hasConsole {
            let judge = configuration.snapshot.judge
            sinks.append(LiveForecasts(judge: judge, reads: reads, stats: state.stats, on: state.loop))
        }
        if let tracing = configuration.tracing {
            sinks.append(RequestSpans(tracing, exporter: services.spans, on: state.loop))
        }
        if let candidate = configuration.candidate, let candidateCallers {
            sinks.append(
                CandidateComparison(
                    candidate.policy, apps: apps, callers: candidateCallers, reads: reads, installs: installs,
                    counters: state.counters,
                    versions: services.versions, stats: hasConsole ? state.stats : nil, on: state.loop))
        }
        return sinks
    }
}
