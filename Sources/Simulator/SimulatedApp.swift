import HTTP
import Net
import Primitives

/// An app on a simulated phone: it speaks the wire protocol, step by step and without recovering from anything.
package final class SimulatedApp {
    package enum Level: String, CaseIterable, Sendable { case none, token, dpop, signed, attested }

    /// The gateway did not give what was asked for.
    package struct Refused: Error, CustomStringConvertible {
        package let response: Response
        package var description: String { response.outcome }
    }

    package let device: any SimulatedDevice
    package var client: HTTPClient
    /// What proofs name as the server; by default the client's own address.
    package var origin: String
    package var token: String = "" {
        didSet { tokenHash = token.sha256.base64URL }
    }
    /// The build number that it states as it enrols and renews.
    package var statedVersion: JSON = .null
    /// Its `device`, with `manufacturer`, `model` and `os_version`.
    package var statedDevice: JSON = .null
    /// `X-Attest-DPoP` leaves `DPoP` to the API.
    package var proofHeader: StaticString = "DPoP"
    package var installID: String = ""
    /// How long the token lasted when it came.
    package private(set) var lifetime: TimeSpan = .zero
    package private(set) var tier: String = ""
    /// Whether it sends `epk` as it enrols and renews.
    package var asksForSeal: Bool = false
    /// What came with the token.
    package var seal: SimulatedSeal?
    private var ephemeralKey: AgreementKey?
    private var tokenHash: String = ""

    package init(_ device: any SimulatedDevice, _ client: HTTPClient, origin: String? = nil) {
        self.device = device
        self.client = client
        self.origin = origin ?? client.url.description
    }

    private func expect(_ request: Request) async throws -> JSON {
        let response = try await client.send(request)
        guard response.status == 200 else { throw Refused(response: response) }
        return response.json
    }

    package func challenge(_ purpose: String) async throws -> String {
        try await expect(Request(post: "/attest/v1/challenge", .of(["purpose": purpose])))["challenge"].string ?? ""
    }

    /// Adds a proof with these claims beside the usual ones. A `.null` takes a claim out.
    package func prove(_ request: Request, _ claims: JSON = .object([])) throws -> Request {
        let header = JSON.of(["typ": "dpop+jwt", "alg": "ES256", "jwk": device.sessionKey.p256?.jwk])
        return request.with(
            proofHeader, try JWS.sign(header: header, payload: payload(for: request, claims), with: device.sessionKey))
    }

    private func payload(for request: Request, _ claims: JSON) -> JSON {
        JSON.of([
            "jti": Bytes.random(12).base64URL, "htm": request.head.method, "htu": origin + request.head.path.text,
            "iat": Timestamp.now.seconds,
        ]).adding(claims)
    }

    /// A new key for each token that is asked for.
    private func newEphemeralKey() throws -> JSON? {
        ephemeralKey = asksForSeal ? try AgreementKey() : nil
        return ephemeralKey?.publicKey.jwk
    }

    // MARK: Tokens

    package func enrolment(challenge given: String? = nil) async throws -> Request {
        let challenge = if let given { given } else { try await challenge("enroll") }
        var body = try device.enrolment(challenge: challenge)
        body["device"] = statedDevice
        return try prove(
            Request(post: "/attest/v1/enroll", body),
            .of([
                "nonce": challenge, "app_version": statedVersion, "device_token": device.deviceToken,
                "epk": newEphemeralKey(),
            ]))
    }

    package func renewal(withEvidence: Bool, challenge given: String? = nil) async throws -> Request {
        let challenge = if let given { given } else { try await challenge("session") }
        var body = JSON.of(["install_id": installID, "device": statedDevice])
        if withEvidence, let member = device.evidenceMember {
            body[member] = try device.evidence(over: "session.\(challenge).\(device.thumbprint)".bytes).json
        }
        return try prove(
            Request(post: "/attest/v1/session", body),
            .of([
                "nonce": challenge, "app_version": statedVersion, "device_token": device.deviceToken,
                "epk": newEphemeralKey(),
            ]))
    }

    /// Sends an enrolment or a renewal, and keeps its token.
    package func obtainToken(by request: Request) async throws {
        let answer = try await expect(request)
        installID = answer["install_id"].string ?? ""
        token = answer["access_token"].string ?? ""
        tier = answer["tier"].string ?? ""
        lifetime = .seconds(max(0, min(answer["expires_in"].int ?? 0, 86400)))
        let recipient = answer["seal"] == .null ? nil : ephemeralKey.take()
        seal = try recipient.map { try SimulatedSeal(answer["seal"], openingWith: $0) }
    }

    @discardableResult
    package func enroll() async throws -> SimulatedApp {
        try await obtainToken(by: enrolment())
        return self
    }

    package func renew(withEvidence: Bool = false) async throws {
        try await obtainToken(by: renewal(withEvidence: withEvidence))
    }

    // MARK: Calls

    /// Gives a request its credentials. `claims` are added to the proof last.
    package func sign(_ request: Request, _ level: Level = .signed, claims: JSON = .object([])) async throws -> Request
    {
        guard level != .none else { return request }
        var request = request.with("X-Attest-Token", token)
        var all = JSON.of(["ath": tokenHash])
        guard level != .token else { return request }
        let hash = level == .dpop ? "" : Self.hash(of: request)
        if level != .dpop { all["rh"] = hash.json }
        if level == .attested {
            let challenge = if let given = claims["nonce"].string { given } else { try await challenge("request") }
            all["nonce"] = challenge.json
            request = request.with(
                "X-Attest-Evidence",
                try device.evidence(over: "request.\(challenge).\(device.thumbprint).\(hash)".bytes))
        }
        return try prove(request, .object((all.members ?? []) + (claims.members ?? [])))
    }

    /// As `sign`, with the token's seal key in place of the session key.
    package func sealed(_ request: Request, header: JSON = SimulatedSeal.header, claims: JSON = .object([])) throws
        -> Request
    {
        guard let seal else { throw SimulatedSeal.NotOffered() }
        let usual = JSON.of(["ath": tokenHash, "rh": Self.hash(of: request)])
        let all = payload(for: request, .object((usual.members ?? []) + (claims.members ?? [])))
        return request.with("X-Attest-Token", token).with("DPoP", seal.proof(header: header, payload: all))
    }

    private static func hash(of request: Request) -> String {
        let authorization = request.head.headers.joined("authorization") ?? []
        return ("\(request.head.method)\n".bytes + request.head.target + [10] + authorization + [10] + request.body)
            .sha256.base64URL
    }

    package func call(_ request: Request, _ level: Level = .signed) async throws -> Response {
        try await client.send(sign(request, level))
    }

    // MARK: Signing every request with App Attest

    package func enrollForSignedRequests() async throws {
        guard let phone = device as? SimulatedIPhone else { throw Malformed("only Apple devices sign every request") }
        let session = try await expect(Request("POST", "/apple/attest-init"))
        let attestation = try phone.attest(clientDataHash: (session["nonce"].string ?? "").sha256)
        let answer = try await expect(
            Request(post: "/apple/attest", .of(["sessionId": session["sessionId"], "attestation": attestation.base64])))
        installID = answer["keyId"].string ?? ""
    }

    package func assert(_ request: Request, at time: Timestamp = .now, pathOnly: Bool = false) throws -> Request {
        let signed =
            "\(request.head.method)|".bytes + (pathOnly ? request.head.path : request.head.target) + "|\(time)|".utf8
            + request.body
        return request.with("X-Key-ID", (device as? SimulatedIPhone)?.keyID.base64).with(
            "X-Timestamp", time.description
        )
        .with("X-Signature", try device.evidence(over: signed))
    }
}
