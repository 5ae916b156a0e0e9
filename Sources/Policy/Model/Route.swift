import Primitives

/// How much a request must prove, least first.
package enum ProofLevel: String, CaseIterable, Comparable, Sendable {
    case none, token, dpop, signed, attested

    package static func < (left: ProofLevel, right: ProofLevel) -> Bool { left.rank < right.rank }

    package static func == (left: ProofLevel, right: ProofLevel) -> Bool { left.rank == right.rank }

    private var rank: Int {
        switch self {
        case .none: 0
        case .token: 1
        case .dpop: 2
        case .signed: 3
        case .attested: 4
        }
    }
}

/// Which requests a rule is for, and what it requires of them.
package final class Route: Sendable {
    package struct Grants: Sendable {
        package var maxLifetime: TimeSpan = .hours(24)
        package var maxUses: Int = 1
    }

    package struct CORS: Sendable {
        /// Lower case; `*` stands for any.
        package var origins: [String] = []
        package var allowsCredentials: Bool = false
        package var maxAge: TimeSpan = .minutes(10)
    }

    /// Whom a second factor lets in, fewest first.
    package enum StepUp: Comparable, Sendable {
        case nobody
        /// Installs of any of the policy's own tiers.
        case lowerTiers
        /// Also `unproven` ones, and those that have never had the fresh evidence that the route asks for.
        case anyInstall

        /// As the policy has it.
        var word: String { self == .anyInstall ? "any" : String(self == .lowerTiers) }
    }

    package struct Requirements: Sendable {
        package var proof: ProofLevel = .signed
        package var tier: String = "standard"
        package var apps: [String]?
        /// Admitted beside attested apps, the first that holds.
        package var callers: [Caller] = []
        package var stepUp: StepUp = .nobody
        package var onSignal: SignalRules = SignalRules()
        /// The share of client addresses that are held to the rule, in hundredths of a percent.
        package var enforcedShare: Int = 10000
        package var forwardsOnOutage: Bool = false
        /// A part of the request that the proof does not cover may name another method.
        package var allowsMethodOverride: Bool = false
        package var rateLimits: [RateLimit] = []
        package var maxAttestationAge: TimeSpan?
        package var grants: Grants?
        package var cors: CORS?
        /// The API's own `public` stands on its replies.
        package var allowsSharedCache: Bool = false

        package var mode: String {
            let percent = enforcedShare % 100 == 0 ? String(enforcedShare / 100) : String(Double(enforcedShare) / 100)
            return enforcedShare == 10000 ? "enforce" : enforcedShare == 0 ? "observe" : percent + "%"
        }

        /// Whether a request that meets these could fail `other`.
        package func mayFail(_ other: Requirements, tiers: Tiers) -> Bool {
            guard other.proof != .none else { return !other.rateLimits.isEmpty }
            let isLaxer =
                other.proof <= proof && tiers.tier(tier, reaches: other.tier) && other.enforcedShare <= enforcedShare
                && (other.apps.map { allowed in apps?.allSatisfy(allowed.contains) == true } ?? true)
                && callers.allSatisfy { caller in other.callers.contains { $0 === caller } }
                && other.stepUp >= stepUp && (other.forwardsOnOutage || !forwardsOnOutage)
                && grants == nil && other.rateLimits.isEmpty
                && other.maxAttestationAge == nil && onSignal.cover(other.onSignal)
            return !isLaxer
        }

        var hasRate: Bool { !rateLimits.isEmpty || callers.contains { $0.rateLimit != nil } }

        package var isPartlyEnforced: Bool { enforcedShare > 0 && enforcedShare < 10000 }

        /// An address keeps its place as the share grows, so a ramp only ever adds clients.
        func isEnforced(for address: IPAddress) -> Bool {
            address.subscriber.sha256.prefix(8).bigEndianValue % 10000 < enforcedShare
        }
    }

    package struct Forwarding: Sendable {
        /// Nil only in a policy that serves forward auth alone.
        package var upstream: Int?
        /// The first upstream with one of the same addresses. A route guards no handler of another server.
        var server: Int?
        package var timeout: TimeSpan?
        package var stripPrefix: Bytes = []
        package var addPrefix: Bytes = []

        package var rewritesPath: Bool { !stripPrefix.isEmpty || !addPrefix.isEmpty }

        func goesAlike(_ other: Forwarding) -> Bool {
            upstream == other.upstream && stripPrefix == other.stripPrefix && addPrefix == other.addPrefix
        }
    }

    /// For logs and metrics; unique in its policy.
    package let name: String
    package let position: Position
    package let path: PathPattern
    package let methods: Set<String>?
    package let hosts: Set<String>?
    package let requirements: Requirements
    package let forwarding: Forwarding
    package let graphQL: GraphQLRules?
    /// It stands for a GraphQL rule of another route.
    let isRule: Bool

    init(
        name: String, position: Position, path: PathPattern, methods: Set<String>?, hosts: Set<String>?,
        requirements: Requirements,
        forwarding: Forwarding, graphQL: GraphQLRules? = nil, isRule: Bool = false
    ) {
        self.isRule = isRule
        self.graphQL = graphQL
        self.name = name
        self.position = position
        self.path = path
        self.methods = methods
        self.hosts = hosts
        self.requirements = requirements
        self.forwarding = forwarding
    }

    /// No credentials are checked.
    package var isPublic: Bool { requirements.proof == .none }
    /// Nor is there a rate.
    package var checksNothing: Bool { isPublic && requirements.rateLimits.isEmpty }

    /// Out of line, where its members can be read without copying them.
    @inline(never) func matches(method: String, host: String?, segments: [ByteSlice], as reading: PathNormalization)
        -> Bool
    {
        path.matches(segments, as: reading) && applies(toMethod: method, host: host)
    }

    /// A nil method or host stands for one that no route names.
    func applies(toMethod method: String?, host: String?) -> Bool {
        (methods.map { method.map($0.contains) ?? false } ?? true)
            && (hosts.map { host.map($0.contains) ?? false } ?? true)
    }
}
