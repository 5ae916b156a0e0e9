import Policy
import Primitives

/// An install and its tier, as a token states them or as they were just judged.
final class Subject {
    let id: String
    let app: String
    let platform: Platform
    let tier: String
    let attestedAt: Timestamp
    let version: String?
    /// It renewed without a Play verdict, so its stored Play facts do not count.
    let isWithoutPlay: Bool
    /// When the statement was made; a deletion ends only those made before it.
    let statedAt: Timestamp

    /// Filled in when first needed.
    var facts: Facts?
    /// The version as a metric may show it.
    var versionLabel: String = ""
    /// The revocation list against which it last passed.
    var clearedGeneration: Int = -1

    init(
        id: String, app: String, platform: Platform, tier: String, attestedAt: Timestamp, version: String?,
        isWithoutPlay: Bool, statedAt: Timestamp
    ) {
        self.id = id
        self.app = app
        self.platform = platform
        self.tier = tier
        self.attestedAt = attestedAt
        self.version = version
        self.isWithoutPlay = isWithoutPlay
        self.statedAt = statedAt
    }

    func with(tier: String) -> Subject {
        let copy = Subject(
            id: id, app: app, platform: platform, tier: tier, attestedAt: attestedAt, version: version,
            isWithoutPlay: isWithoutPlay, statedAt: statedAt)
        copy.facts = facts
        copy.versionLabel = versionLabel
        return copy
    }
}

/// Whom a request is from, and how it showed that.
final class Identity {
    let subject: Subject
    let level: ProofLevel
    /// What the upstream can check against the JWKS.
    let token: ByteSlice
    /// Counts a use of its grant. It comes last, because a frozen request that is told to retry cannot get another.
    let spendGrant: (() async throws -> Void)?

    init(subject: Subject, level: ProofLevel, token: ByteSlice, spendGrant: (() async throws -> Void)? = nil) {
        self.subject = subject
        self.level = level
        self.token = token
        self.spendGrant = spendGrant
    }

    var isByGrant: Bool { spendGrant != nil }
    var proofName: String { isByGrant ? "grant" : level.rawValue }
}

/// Credentials whose signatures hold, and of which nothing has been consumed yet.
struct Claim {
    /// Whom the request would be from; nil when even that takes the store.
    let unproved: Identity?
    /// Consumes what may be used only once. Nil when there is nothing left to ask the store.
    private let remaining: (() async throws -> Identity)?

    init(unproved: Identity?, establish: @escaping () async throws -> Identity) {
        self.unproved = unproved
        remaining = establish
    }

    init(established: Identity) {
        unproved = established
        remaining = nil
    }

    func establish() async throws -> Identity {
        guard let identity = try await remaining?() ?? unproved else { throw Refusal.noCredentials }
        return identity
    }
}

extension Worker {
    /// Checks whichever credentials the request brings.
    func checkCredentials(of visit: Visit, demands: Route.Requirements) async throws -> Claim {
        if let token = try visit.request.headers.single("x-attest-token", else: .tokenInvalid), !token.isEmpty {
            return try await checkToken(token, of: visit, demands: demands)
        }
        if let grant = try visit.request.headers.single("x-attest-grant", else: .grantInvalid) {
            return try await checkGrant(grant, of: visit, demands: demands)
        }
        guard visit.presentsCredentials else { throw Refusal.noCredentials }
        return try await checkSignedRequest(visit)
    }
}

extension Visit {
    var presentsCredentials: Bool {
        request.headers["x-attest-token"]?.isEmpty == false || request.headers["x-attest-grant"] != nil
            || configuration.hasSignedRequests && request.headers["x-key-id"] != nil
    }
}

extension Refusal {
    static var noCredentials: Refusal { Refusal(.credentialsMissing, "no_token", "expected X-Attest-Token, saw none") }
}
