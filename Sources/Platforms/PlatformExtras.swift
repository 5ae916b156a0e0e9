import Gateway
import Policy
import Primitives
import Store

/// An adapter with a vendor to look after. No request calls any of this.
package protocol PlatformService {
    /// Does what is due. One loop calls it twice a second.
    func runBackgroundWork() async throws
    func gauges(isStoreUp: Bool) async -> MetricsRegistry
    /// For the console.
    var overviewMembers: [JSON.Member] { get }
    /// For `check --connect`. None may change anything at the vendor.
    var probes: [Probe] { get }
}

/// An adapter that keeps more of an install than its facts.
package protocol PlatformRecords {
    /// For the admin API and `installs show`.
    func details(of record: InstallRecord, facts: Facts) -> [JSON.Member]
    /// Removes what it keeps beside an install that is being deleted.
    func forget(install id: String) async throws
}

/// An adapter with a wire protocol of its own, beside the common one.
package protocol PlatformEndpoints {
    func authenticators(_ parts: InstallParts) -> [any Authenticator]
    func endpoints(_ parts: InstallParts) -> [any PathEndpoint]
}

/// What a platform's own authenticators and endpoints may use.
package struct InstallParts {
    let bodies: BodyReader
    let limits: EndpointLimits
    let challenges: Challenges
    let installs: InstallRepository
    let classifier: Classifier
    let issuer: TokenIssuer
    let abuse: any AbuseWatch

    package init(
        bodies: BodyReader, limits: EndpointLimits, challenges: Challenges, installs: InstallRepository,
        classifier: Classifier, issuer: TokenIssuer, abuse: any AbuseWatch
    ) {
        self.bodies = bodies
        self.limits = limits
        self.challenges = challenges
        self.installs = installs
        self.classifier = classifier
        self.issuer = issuer
        self.abuse = abuse
    }
}

extension PlatformService {
    package var overviewMembers: [JSON.Member] { [] }

    package func runBackgroundWork() async throws {}
}

extension PlatformRecords {
    package func forget(install id: String) async throws {}
}

extension PlatformAdapters {
    package var services: [any PlatformService] { all.compactMap { $0 as? any PlatformService } }
    package var records: [any PlatformRecords] { all.compactMap { $0 as? any PlatformRecords } }
    package var withEndpoints: [any PlatformEndpoints] { all.compactMap { $0 as? any PlatformEndpoints } }
}
