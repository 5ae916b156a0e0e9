import HTTP
import Policy
import Primitives

package struct ChallengeEndpoint: PathEndpoint {
    /// How long a paused client stays away, at most. It bounds how long a rollout takes to reach running apps.
    private static let pause: TimeSpan = .minutes(10)

    package let path: String = "/attest/v1/challenge"
    private let bodies: BodyReader
    private let challenges: Challenges

    package init(bodies: BodyReader, challenges: Challenges) {
        self.bodies = bodies
        self.challenges = challenges
    }

    package func answer(_ context: RequestContext, _ record: inout RequestRecord) async throws(Failure) -> Response {
        let fields = try await RequestFields(of: context, using: bodies)
        guard let purpose = Challenge.Purpose(rawValue: try fields.text("purpose")), purpose != .signedRequests else {
            throw Failure(.requestMalformed, "body", "expected the purpose enroll, session or request")
        }
        try checkRollout(fields, under: context.snapshot.policy)
        let challenge = try await challenges.issue(for: purpose, to: context)
        var offer: String?
        if purpose == .enroll { offer = context.snapshot.policy.unattestedApp(for: try? fields.optionalText("app")) }
        let lifetime = challenges.lifetime.seconds
        return Response(reply: .of(["challenge": challenge.text, "expires_in": lifetime, "unattested": offer]))
    }

    /// A client that names no bucket would not know the action `pause`, so it is never paused.
    private func checkRollout(_ fields: RequestFields, under policy: Policy) throws(Failure) {
        guard let bucket = try fields.optionalNumber("bucket", in: 0...99) else { return }
        let share = try policy.rollout(ofApp: fields.optionalText("app"), on: fields.optionalText("platform"))
        guard bucket >= share else { return }
        throw Failure(
            .attestationPaused, "rollout", "expected a bucket below \(share), saw \(bucket)",
            retryAfter: Self.pause.jittered)
    }
}
