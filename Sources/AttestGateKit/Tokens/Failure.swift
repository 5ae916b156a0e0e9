/// Why there is no token or evidence: what the gateway is told, what the app is thrown, and how soon to try again.
struct Failure: Error {
    static let timedOut: Failure = Failure(reason: "timeout", error: AttestGateError.timedOut)
    /// How long the device's keys must keep failing to count as broken.
    static let devicePatience: TimeInterval = 10
    private static let bans: Set<String> = [
        "install_revoked", "user_banned", "device_banned", "blocked", "abuse_suspected",
    ]

    /// The value of `X-Attest-Unavailable`.
    let reason: String
    let error: any Error
    var retryAfter: TimeInterval?
    /// The device or the app was rejected, so a retry will not help soon.
    var isPersistent: Bool = false
    /// How long it must last to show that the device can give no evidence. Nil for an outage or a verdict.
    var patience: TimeInterval?

    var isOffline: Bool { reason == "offline" }
    var isPause: Bool { reason == "paused" }
    var isBan: Bool { Self.bans.contains(reason) }

    var refusal: AttestGateRefusal? {
        guard case AttestGateError.refused(let refusal) = error else { return nil }
        return refusal
    }

    func showingNoEvidence(after patience: TimeInterval?) -> Failure {
        var failure = self
        failure.patience = patience
        return failure
    }

    static func unavailable(_ reason: String, retryAfter: TimeInterval? = nil) -> Failure {
        Failure(reason: reason, error: AttestGateError.unavailable(reason: reason), retryAfter: retryAfter)
    }

    /// A fault of the Keychain or the Secure Enclave.
    static func device(_ reason: String, _ error: any Error) -> Failure {
        Failure(reason: reason, error: AttestGateError(error), patience: reason == "keystore" ? devicePatience : nil)
    }
}

extension Failure {
    private static let offlineCodes: Set<URLError.Code> = [
        .notConnectedToInternet, .dataNotAllowed, .internationalRoamingOff, .callIsActive, .cannotFindHost,
        .dnsLookupFailed, .cannotConnectToHost,
    ]

    init(_ error: any Error) {
        switch error {
        case let known as Failure: self = known
        case let refusal as AttestGateRefusal where refusal.action == "pause":
            self = .unavailable("paused", retryAfter: refusal.retryAfter ?? 60)
        case let refusal as AttestGateRefusal:
            // The code is sent back in a header, so it must be short and printable.
            let isPlain = refusal.code.utf8.count <= 64 && refusal.code.utf8.allSatisfy { $0 > 0x20 && $0 < 0x7f }
            self.init(
                reason: isPlain ? refusal.code : "refused", error: AttestGateError(refusal),
                retryAfter: refusal.retryAfter, isPersistent: refusal.action == "stop")
        case AppAttestError.featureUnsupported:
            self = Failure.unavailable("unsupported").showingNoEvidence(after: 0)
            // Each attempt asks the gateway for its offer.
            isPersistent = true
        case let failure as AppAttestError:
            self = .unavailable("devicecheck_\(failure.rawValue)")
            if failure.mayMeanDeadKey { patience = Self.devicePatience }
        case is Signer.DeadKey: self = .device("keystore", error)
        case AttestGateError.timedOut: self = .timedOut
        case AttestGateError.needsApp: self.init(reason: "needs_app", error: error)
        case let failure as URLError where Self.offlineCodes.contains(failure.code):
            self.init(reason: "offline", error: error)
        default: self.init(reason: "network", error: error)
        }
    }
}
