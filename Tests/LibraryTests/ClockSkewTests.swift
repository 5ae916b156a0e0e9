import AppAttest
import KeyAttestation
import PlayIntegrity
import TestSupport
import Testing

struct ClockSkewTests {
    let hash = "client data".sha256
    let made = Timestamp(seconds: 1_780_000_000)

    /// Just outside and just inside the allowance, at each end.
    private func edges(of certificate: Certificate) throws -> [Timestamp] {
        let (start, end) = try certificate.dates()
        return [start - .seconds(301), start - .seconds(300), end + .seconds(300), end + .seconds(301)]
    }

    private func apple(_ attestation: Bytes, maximumAge: TimeSpan, at now: Timestamp) -> String {
        let verifier = AttestationVerifier(
            roots: [simulation.appleRoot.certificate],
            receipts: ReceiptVerifier(roots: [simulation.receiptRoot.certificate], maximumAge: maximumAge))
        do {
            _ = try verifier.verify(attestation, clientDataHash: hash, appIDs: [Simulation.appID], at: now)
            return "valid"
        } catch { return error.reason }
    }

    @Test func anIPhonesLeafHoldsFiveMinutesBeyondItsDates() throws {
        let attestation = try SimulatedIPhone(simulation).attest(clientDataHash: hash)
        let leaf = try Certificate(der: CBOR(decoding: attestation)["attStmt"]!["x5c"]!.array![0].bytes!)
        let outcomes = try edges(of: leaf).map { apple(attestation, maximumAge: .days(9), at: $0) }
        #expect(outcomes == ["untrusted_chain", "valid", "valid", "untrusted_chain"])
    }

    @Test func aRemotelyProvisionedKeyHoldsFiveMinutesBeyondItsDates() throws {
        var template = Issuer.Template(name: "Batch", isAuthority: true)
        template.notBefore = made
        template.notAfter = made + .days(14)
        let batch = try simulation.droidCA3.issue(template)
        let description = try SimulatedAndroid(simulation).chain(challenge: hash)[0]
            .extensionValue(KeyDescription.extensionID)!
        var leaf = Issuer.Template(name: "Key")
        leaf.extensions = [(KeyDescription.extensionID, description)]
        let issuers = [batch, simulation.droidCA3, simulation.droidCA2, simulation.googleRoot].map(\.certificate.der)
        let chain = try [batch.certify(simulation.sessionKey.publicDER, leaf).der] + issuers
        let verifier = ChainVerifier(roots: [simulation.googleRoot.certificate])
        func outcome(at now: Timestamp) -> String? {
            do { return try verifier.verify(chain, revoked: .empty, at: now).provisioning?.rawValue } catch {
                return error.reason
            }
        }
        #expect(try edges(of: batch.certificate).map(outcome) == ["not_yet_valid", "remote", "remote", "expired"])
    }

    @Test(arguments: [(-301, false), (-300, true), (10, true), (11, false)])
    func evidenceMayBeFiveMinutesAheadHoweverShortItsLife(age: Int, isValid: Bool) throws {
        let now = made + .seconds(age)
        let attestation = try SimulatedIPhone(simulation, clock: { made }).attest(clientDataHash: hash)
        #expect(apple(attestation, maximumAge: .seconds(10), at: now) == (isValid ? "valid" : "receipt_stale"))

        let details = JSON.of([
            "requestPackageName": "p", "requestHash": hash.base64URL, "timestampMillis": made.milliseconds,
        ])
        let verifier = VerdictVerifier(package: "p", certificates: [], maximumAge: .seconds(10))
        var rejection: PlayIntegrityRejection?
        do {
            _ = try verifier.verify(
                googleResponse: JSON.of(["requestDetails": details]).encoded, binding: hash, at: now)
        } catch { rejection = error }
        #expect(rejection == (isValid ? nil : .stale(made: made, now: now)))
    }
}
