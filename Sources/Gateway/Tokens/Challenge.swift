import Policy
import Primitives

/// Thirty-two random bytes that serve one purpose, once.
package struct Challenge {
    package enum Purpose: String {
        case enroll, session, request
        /// Enrolment for signing every request, which calls it a session id.
        case signedRequests = "init"

        var isForEnrolment: Bool { self == .enroll || self == .signedRequests }
    }

    let purpose: Purpose
    /// As the client was given it.
    package let text: String

    init(newFor purpose: Purpose) {
        self.purpose = purpose
        text = Bytes.random(32).base64URL
    }

    package init(_ given: String?, for purpose: Purpose) throws(Failure) {
        guard let bytes = given?.base64Decoded, bytes.count == 32 else {
            throw Failure(
                .challengeInvalid, "malformed",
                "expected a \(purpose.rawValue) challenge, saw \(given?.clipped() ?? "none")")
        }
        self.purpose = purpose
        text = bytes.base64URL
    }

    /// The purpose is part of the name, so presenting a challenge for another consumes nothing.
    var name: String { purpose.rawValue + ":" + text }

    /// Throws unless the store found it.
    func require(_ wasLive: Bool) throws(Failure) {
        guard wasLive else {
            throw Failure(
                .challengeInvalid, "not_live",
                "expected a live \(purpose.rawValue) challenge, saw one that is unknown, used, expired or of an earlier epoch"
            )
        }
    }
}
