import HTTP
import Net
import Primitives

/// What each simulated phone does, over and over.
package enum LoadScenario: String, CaseIterable, Sendable {
    case none, token, dpop, signed, attested
    /// As `signed`, with each token's seal key.
    case sealed
    case enroll, renew
    case signedRequests = "signed-requests"
    /// Mostly signed calls, with replays, forged proofs, junk tokens and strangers among them.
    case mix

    package var defaultPath: String {
        switch self {
        case .none: "/public/load"
        case .token, .dpop, .attested: "/\(rawValue)/load"
        case .signed, .sealed, .enroll, .renew, .signedRequests, .mix: "/load"
        }
    }

    /// Done once for each install before the clock starts.
    func prepare(_ app: SimulatedApp) async throws {
        switch self {
        case .none, .enroll: return
        case .signedRequests: try await app.enrollForSignedRequests()
        case .sealed:
            app.asksForSeal = true
            guard try await app.enroll().seal != nil else { throw SimulatedSeal.NotOffered() }
        default: try await app.enroll()
        }
    }

    /// One operation. Gives what came of it, and whether that was expected.
    func perform(_ number: Int, as app: SimulatedApp, request: Request) async throws -> (
        outcome: String, isExpected: Bool
    ) {
        func send(_ request: Request, expecting code: String? = nil) async throws -> (String, Bool) {
            let response = try await app.client.send(request)
            return (response.outcome, code.map { $0 == response.outcome } ?? (200..<300).contains(response.status))
        }
        switch self {
        case .enroll: return try await send(app.enrolment())
        case .renew: return try await send(app.renewal(withEvidence: false))
        case .signedRequests: return try await send(app.assert(request))
        case .sealed: return try await send(app.sealed(request))
        case .mix where number % 20 == 0:
            let signed = try await app.sign(request)
            let first = try await send(signed)
            return first.1 ? try await send(signed, expecting: "proof_replayed") : first
        case .mix where number % 20 == 5:
            return try await send(app.sign(request, claims: .of(["ath": "forged"])), expecting: "proof_invalid")
        case .mix where number % 20 == 10:
            return try await send(
                request.with("X-Attest-Token", Bytes.random(64).base64URL), expecting: "token_invalid")
        case .mix where number % 20 == 15: return try await send(request, expecting: "credentials_missing")
        default: return try await send(app.sign(request, SimulatedApp.Level(rawValue: rawValue) ?? .signed))
        }
    }
}
