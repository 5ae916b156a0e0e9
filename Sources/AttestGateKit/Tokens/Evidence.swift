extension AttestGatePlatform {
    /// Calls App Attest, which does not always answer, and gives any failure as one of its codes.
    func callAppAttest<Value: Sendable>(
        within seconds: TimeInterval = 25, _ call: @escaping @Sendable (any AppAttesting) async throws -> Value
    ) async throws -> Value {
        try await time.withTimeout(seconds) {
            do { return try await call(appAttest) } catch {
                throw error as? AppAttestError ?? AppAttestError.unknownSystemFailure
            }
        }
    }

    /// The error may be transient and a new key is costly, so a key that seems dead is tried twice.
    func assertion(by keyID: String, hash: Data, within seconds: TimeInterval = 25) async throws -> String {
        try await callAppAttest(within: seconds) { service in
            do { return try await service.generateAssertion(keyID, clientDataHash: hash) } catch let error
                as AppAttestError where error.mayMeanDeadKey
            {
                return try await service.generateAssertion(keyID, clientDataHash: hash)
            }
        }.base64EncodedString()
    }
}
