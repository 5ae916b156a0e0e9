import Gateway
import HTTP
import Policy
import Primitives

/// The first step of enrolment for an app that signs every request.
struct SignedRequestsInitEndpoint: PathEndpoint {
    let path: String = "/apple/attest-init"
    let challenges: Challenges

    func answer(_ context: RequestContext, _ record: inout RequestRecord) async throws(Failure) -> Response {
        let challenge = try await challenges.issue(for: .signedRequests, to: context)
        return Response(reply: .of(["sessionId": challenge.text, "nonce": challenge.nonce]))
    }
}

/// The second step, which takes the attestation.
struct SignedRequestsEnrollEndpoint: PathEndpoint {
    let path: String = "/apple/attest"
    let adapter: AppleAdapter
    let apps: [App]
    let parts: InstallParts

    func answer(_ context: RequestContext, _ record: inout RequestRecord) async throws(Failure) -> Response {
        let fields = try await RequestFields(of: context, using: parts.bodies)
        let attestation = try fields.text("attestation")
        let session =
            if let given = try fields.optionalText("sessionId") { given } else { try fields.text("session_id") }
        let challenge = try Challenge(session, for: .signedRequests)
        try await parts.limits.chargeUnproven(context)
        var enrolment = try adapter.verify(
            attestation: attestation, over: challenge.nonce.sha256, apps: apps, at: context.now)
        try await parts.challenges.consume(challenge)
        try Judge.screen(parts.abuse.block(onEnrolmentOf: enrolment.install, context))
        try await parts.abuse.count(enrolmentOf: &enrolment.install, context)
        parts.limits.noteEnrolled(context)
        let install = try await parts.installs.add(enrolment, at: context.now)
        _ = try await parts.classifier.classify(install, at: context.now, &record)
        return Response(reply: .of(["keyId": install.attestKey?.point.sha256.base64]))
    }
}

extension Challenge {
    fileprivate var nonce: String { "nonce.\(text)".sha256.base64URL }
}
