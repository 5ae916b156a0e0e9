/// A recent verdict for one app and one request. Only `VerdictVerifier` can make one.
public struct VerifiedVerdict: Equatable, Sendable {
    /// What Google says of the app, the device and the account. Judging the labels is left to the caller.
    public let verdict: Verdict

    fileprivate init(_ verdict: Verdict) { self.verdict = verdict }
}

/// Verifies one app's Play Integrity verdicts, each in one call.
public struct VerdictVerifier: Sendable {
    private let package: String
    private let certificates: [Bytes]
    private let maximumAge: TimeSpan

    /// Describes the app.
    ///
    /// - Parameters:
    ///   - package: The app's package name.
    ///   - certificates: SHA-256 digests of the accepted app signing certificates.
    ///   - maximumAge: How old a verdict may be. A standard verdict may carry the time of its warm-up, so freshness
    ///     should come from a single-use challenge inside the binding.
    public init(package: String, certificates: [Bytes], maximumAge: TimeSpan) {
        self.package = package
        self.certificates = certificates
        self.maximumAge = maximumAge
    }

    /// Opens a classic token offline, and checks the app, the age and that its nonce is `binding` in base64url.
    public func verify(
        classicToken token: String, using opener: ClassicTokenOpener, binding: Bytes, at now: Timestamp
    ) throws(PlayIntegrityRejection) -> VerifiedVerdict {
        try verify(opener.open(token), binding: binding, at: now)
    }

    /// Reads the reply of `decodeIntegrityToken`, and checks the app, the age and that its request hash or nonce is
    /// `binding` in base64url. The reply has no signature: it must come from your own call to Google, never from the app.
    public func verify(
        googleResponse json: Bytes, binding: Bytes, at now: Timestamp
    ) throws(PlayIntegrityRejection) -> VerifiedVerdict {
        try verify(Verdict(json: json), binding: binding, at: now)
    }

    /// For a reply of Google's that has been parsed already.
    package func verify(
        _ verdict: Verdict, binding: Bytes, at now: Timestamp
    ) throws(PlayIntegrityRejection) -> VerifiedVerdict {
        try verdict.check(
            package: package, certificates: certificates, binding: binding, at: now, maximumAge: maximumAge)
        return VerifiedVerdict(verdict)
    }
}
