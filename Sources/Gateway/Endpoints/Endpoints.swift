import HTTP
import Net
import Policy
import Primitives

extension Worker {
    /// Enough for the longest chain beside the longest integrity token.
    static let maximumEndpointBody: Int = 128 << 10

    /// Answers a request for one of the gateway's own paths; nil for any other.
    func answerEndpoint(_ visit: Visit) async throws -> Response? {
        let target = visit.request.target
        let isOwn = target.starts(withText: "/attest/v1/")
        guard isOwn || visit.configuration.hasSignedRequests && target.starts(withText: "/apple/attest") else {
            return nil
        }
        let path = visit.request.path.text
        let answer: (Visit) async throws -> JSON
        switch path {
        case "/attest/v1/challenge": answer = { try await self.issueChallenge($0) }
        case "/attest/v1/enroll": answer = { try await self.enroll($0) }
        case "/attest/v1/session": answer = { try await self.renew($0) }
        case "/attest/v1/grant": answer = { try await self.issueGrant($0) }
        case "/attest/v1/jwks.json": answer = { $0.configuration.sessionKeys.jwks }
        case "/apple/attest-init": answer = { try await self.beginSignedRequests($0) }
        case "/apple/attest": answer = { try await self.enrollForSignedRequests($0) }
        case _ where isOwn: throw Refusal(.noRoute, "no_endpoint", "the gateway has no such endpoint")
        default: return nil
        }
        visit.endpoint = path
        let isKeys = path.hasSuffix(".json")
        guard (isKeys ? ["GET", "HEAD"] : ["POST"]).contains(visit.request.method) else {
            let allowed = isKeys ? "GET, HEAD" : "POST"
            visit.refusal = Refusal(.methodNotAllowed, "method", "expected \(allowed), saw \(visit.request.method)")
            var response = visit.refusal?.response(requestID: visit.id)
            response?.headers.add("Allow", allowed)
            return response
        }
        var response = Response(json: try await answer(visit))
        response.headers.add("Cache-Control", isKeys ? "max-age=60" : "no-store")
        return response
    }

    func readJSON(_ visit: Visit) async throws -> JSON {
        let body = try await holdBody(of: visit, limit: Self.maximumEndpointBody)
        let json: JSON
        do { json = try JSON(parsing: body) } catch {
            throw Refusal(.requestMalformed, "body", "expected a JSON body: \(error)")
        }
        guard json.members != nil else { throw Refusal(.requestMalformed, "body", "expected a JSON object") }
        return json
    }

    /// Calls that cost a verification and calls for a challenge are counted apart, so that the limit means enrolments.
    func limitAddress(of visit: Visit, bucket: String = "call") async throws {
        try await rateLimit(
            "\(bucket):\(visit.client.subscriber)", at: visit.policy.limits.perAddress, reason: "per_address",
            spread: .seconds(5))
    }

    private func issueChallenge(_ visit: Visit) async throws -> JSON {
        guard let purpose = try await Challenge.Purpose(rawValue: readJSON(visit).text("purpose")),
            purpose != .signedRequests
        else {
            throw Refusal(.requestMalformed, "body", "expected the purpose enroll, session or request")
        }
        return .of([
            "challenge": try await issue(purpose, visit).text, "expires_in": visit.policy.session.challengeTTL.seconds,
        ])
    }

    func issue(_ purpose: Challenge.Purpose, _ visit: Visit) async throws -> Challenge {
        let limits = visit.policy.limits
        let challenge = Challenge(newFor: purpose)
        // The address first, so that one address cannot use up the fleet's enrolments.
        try await limitAddress(of: visit, bucket: purpose == .request ? "request" : "challenge")
        if purpose == .enroll || purpose == .signedRequests {
            try await rateLimit("enrollments", at: limits.enrollments, reason: "enrollments", spread: .seconds(10))
        } else if purpose == .session, isJustAfterEpochChange(visit) {
            try await rateLimit("renewals", at: limits.renewals, reason: "renewals", spread: .seconds(10))
        }
        try await store.addChallenge(challenge.name, ttl: visit.policy.session.challengeTTL)
        return challenge
    }

    func isJustAfterEpochChange(_ visit: Visit) -> Bool {
        visit.now - services.watch.epochChangedAt < visit.policy.session.ttl
    }
}

/// Members of a request's body. One of the wrong type is refused, never taken for absent.
extension JSON {
    func text(_ name: String) throws -> String {
        guard let text = try optionalText(name) else { throw Self.malformed(name, "text") }
        return text
    }

    func optionalText(_ name: String) throws -> String? {
        guard self[name] == .null || self[name].string != nil else { throw Self.malformed(name, "text") }
        return self[name].string.flatMap { $0.isEmpty ? nil : $0 }
    }

    func optionalCount(_ name: String) throws -> Int? {
        guard self[name] == .null || self[name].int ?? 0 > 0 else {
            throw Self.malformed(name, "a positive whole number")
        }
        return self[name].int.map { Swift.min($0, 1 << 31) }
    }

    func optionalTexts(_ name: String) throws -> [String] {
        guard self[name] == .null || self[name].array?.count == self[name].strings.count else {
            throw Self.malformed(name, "a list of texts")
        }
        return self[name].strings
    }

    private static func malformed(_ name: String, _ kind: String) -> Refusal {
        Refusal(.requestMalformed, "body", "expected \(kind) in `\(name)`")
    }
}
