import HTTP
import Policy
import Primitives

package struct ChallengeEndpoint: PathEndpoint {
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
        let challenge = try await challenges.issue(for: purpose, to: context)
        return reply(.of(["challenge": challenge.text, "expires_in": challenges.lifetime.seconds]))
    }
}
