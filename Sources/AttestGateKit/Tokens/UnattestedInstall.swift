/// An install without evidence. It is stored beside any attested one, which is kept for when the device recovers.
struct UnattestedInstall: Codable, Sendable {
    let sessionKey: Data
    let isInSoftware: Bool
    var pace: Pace
    /// Nil until the gateway is known to have it.
    var installID: String?

    func signer(on platform: AttestGatePlatform) throws -> Signer {
        guard let keys = isInSoftware ? platform.softwareKeys : platform.keys else { throw Signer.DeadKey() }
        return try Signer(sessionKey, keys: keys)
    }
}

/// How often evidence has failed, which says when to try it again.
struct Pace: Codable, Sendable {
    private let triedAt: Timestamp
    /// Since the last refusal.
    private let faults: Int
    private let refusals: Int

    init(after failure: Failure, at now: Timestamp, following earlier: Pace?) {
        let isRefused = failure.refusal?.asksForRetry == false
        triedAt = now
        faults = isRefused ? 0 : (earlier?.faults ?? 0) + 1
        refusals = (earlier?.refusals ?? 0) + (isRefused ? 1 : 0)
    }

    /// `isUrgent` when a request was refused for want of evidence. That does not shorten the wait after a refused
    /// attestation, since each one spends a key.
    func waitLeft(on time: any AttestGateClock, isUrgent: Bool) -> TimeInterval {
        let wait =
            faults > 0
            ? min(15 * pow(4, Double(faults - 1)), isUrgent ? 15 : 86400)
            : min(3600 * pow(4, Double(refusals - 1)), 7 * 86400)
        return wait - time.age(of: triedAt)
    }
}
