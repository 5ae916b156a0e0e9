import AttestGateKit

/// A broken promise of the client's.
struct Violation: Error, CustomStringConvertible {
    let description: String
}

func require(_ holds: Bool, _ otherwise: @autoclosure () -> String) throws {
    guard holds else { throw Violation(description: otherwise()) }
}

/// Stands for SHA-256, since only equality matters here.
func modelDigest(_ message: Data) -> Data {
    var hasher = Hasher()
    hasher.combine(message.count)
    message.withUnsafeBytes { hasher.combine(bytes: $0) }
    return Data(String(UInt(bitPattern: hasher.finalize()), radix: 36).utf8)
}

/// The gateway's rules for one phone, without cryptography: evidence is the key's ID and the very hash that it covers.
final class ModelGateway {
    struct Reply {
        var status = 200
        var body = ""
        var headers: [String: String] = [:]

        static func refusal(_ code: String, _ action: String, retryAfter: Int? = nil) -> Reply {
            var reply = Reply(status: 403, headers: ["X-Attest-Error": code, "X-Attest-Action": action])
            reply.headers["Retry-After"] = retryAfter.map(String.init)
            return reply
        }
    }

    private struct Install {
        var key: String
        var attestedAt: TimeInterval
        var isUnattested = false
    }

    /// What reached the API, by path: the method and the body.
    var arrivals: [String: [String]] = [:]
    var offersUnattested = false
    /// Whether the routes that need no evidence take an install without any.
    var admitsUnattested = false
    var unattestedEnrolments = 0
    private var challenges: [String: TimeInterval] = [:]
    private var installs: [String: Install] = [:]
    private var tokens: [String: (install: String, key: String, expiresAt: TimeInterval)] = [:]
    private var proofs: Set<String> = []
    private var count = 0
    private var now: TimeInterval { SimulatedTime.shared.now }

    func changeEpoch() {
        tokens = [:]
        challenges = [:]
    }

    func forgetInstalls() { installs = [:] }

    func answer(_ request: URLRequest, path: String) throws -> Reply {
        count += 1
        if path == "/attest/v1/challenge" {
            challenges["c\(count)"] = now
            let offer = offersUnattested ? #","unattested":"shop""# : ""
            return Reply(body: #"{"challenge":"c\#(count)"\#(offer)}"#)
        }
        let parts = request.value(forHTTPHeaderField: "X-Attest-DPoP")?.utf8.split(separator: UInt8(ascii: "."))
        let proof = parts?.prefix(2).map { Self.decoded(String($0)!) } ?? [Data(), Data()]
        let key = proof[0].field("x").map { Self.hash(#"{"crv":"P-256","kty":"EC","x":"\#($0)","y":"\#($0)"}"#) } ?? ""
        try require(proof[1].field("jti").map { proofs.insert($0).inserted } ?? true, "a proof was sent twice")
        let body = request.httpBody ?? request.httpBodyStream?.readToEnd() ?? Data()
        if path.hasPrefix("/attest/v1") { return try issue(body, key: key, challenge: proof[1].field("nonce") ?? "") }

        let text = String(decoding: body, as: UTF8.self)
        let hash = Self.hash("\(request.httpMethod!)\n\(path)\n\n\(text)")
        try require([hash, nil].contains(proof[1].field("rh")), "a proof is for another request")
        let refusal = try judge(
            request, isAttested: path.hasPrefix("/attested"), key: key, hash: hash, claims: proof[1])
        if let refusal, !path.hasPrefix("/observed") { return refusal }
        arrivals[path, default: []].append("\(request.httpMethod!) \(text)")
        return Reply()
    }

    private func issue(_ body: Data, key: String, challenge: String) throws -> Reply {
        var id = body.field("install_id") ?? ""
        var install = Install(key: key, attestedAt: now)
        if let attestation = body.field("attestation") {
            id = try signer(of: attestation, over: "enroll.\(challenge).\(key)")
        } else if body.field("platform") == "unattested" {
            try require(offersUnattested, "it enrolled without evidence and without an offer")
            unattestedEnrolments += 1
            id = key
            install.isUnattested = true
        } else if let known = installs[id] {
            if let assertion = body.field("assertion") {
                try require(signer(of: assertion, over: "session.\(challenge).\(key)") == id, "another key asserted")
            } else {
                guard known.key == key else { return .refusal("proof_invalid", "stop") }
                guard known.isUnattested || now - known.attestedAt < 86400 else {
                    return .refusal("attestation_stale", "reattest")
                }
                install = known
            }
        } else {
            return .refusal("install_unknown", "enroll")
        }
        guard consume(challenge) else { return .refusal("challenge_invalid", "retry") }
        installs[id] = install
        let text =
            "t\(count)."
            + Data(#"{"iat":\#(Int(now)),"attested_at":\#(Int(install.attestedAt))}"#.utf8).base64EncodedString()
        tokens[text] = (id, key, now + 600)
        return Reply(body: #"{"access_token":"\#(text)","expires_in":600,"tier":"standard"}"#)
    }

    private func judge(_ request: URLRequest, isAttested: Bool, key: String, hash: String, claims: Data) throws
        -> Reply?
    {
        guard let text = request.value(forHTTPHeaderField: "X-Attest-Token") else {
            return .refusal("credentials_missing", "refresh")
        }
        guard let token = tokens[text], now < token.expiresAt else { return .refusal("token_expired", "refresh") }
        try require(token.key == key && claims.field("ath") == Self.hash(text), "a token came with another's proof")
        guard let install = installs[token.install] else { return .refusal("install_unknown", "enroll") }
        guard isAttested else {
            return install.isUnattested && !admitsUnattested ? .refusal("tier_insufficient", "stop") : nil
        }
        guard let evidence = request.value(forHTTPHeaderField: "X-Attest-Evidence") else {
            return .refusal("evidence_required", "attest_request")
        }
        let challenge = claims.field("nonce") ?? ""
        try require(
            signer(of: evidence, over: "request.\(challenge).\(key).\(hash)") == token.install, "another key asserted")
        return consume(challenge) ? nil : .refusal("challenge_invalid", "retry")
    }

    private func consume(_ challenge: String) -> Bool {
        challenges.removeValue(forKey: challenge).map { now - $0 < 120 } ?? false
    }

    private func signer(of evidence: String, over binding: String) throws -> String {
        let parts = Self.decoded(evidence).split(separator: UInt8(ascii: " "))
        try require(parts.last == modelDigest(Data(binding.utf8)), "evidence is not bound")
        return String(decoding: parts[0], as: UTF8.self)
    }

    private static func hash(_ text: String) -> String {
        let standard = modelDigest(Data(text.utf8)).base64EncodedString()
        return String(standard.compactMap { $0 == "=" ? nil : $0 == "+" ? "-" : $0 == "/" ? "_" : $0 })
    }

    private static func decoded(_ text: String) -> Data {
        let standard = text.replacingOccurrences(of: "-", with: "+").replacingOccurrences(of: "_", with: "/")
        return Data(base64Encoded: standard + String(repeating: "=", count: (4 - standard.utf8.count % 4) % 4))
            ?? Data()
    }
}

extension Data {
    /// A text member of compact JSON.
    fileprivate func field(_ name: String) -> String? {
        guard let start = range(of: Data("\"\(name)\":\"".utf8))?.upperBound,
            let end = range(of: Data([0x22]), in: start..<endIndex)
        else { return nil }
        return String(decoding: self[start..<end.lowerBound], as: UTF8.self)
    }
}

extension InputStream {
    fileprivate func readToEnd() -> Data {
        var buffer = [UInt8](repeating: 0, count: 256)
        open()
        let count = read(&buffer, maxLength: buffer.count)
        return Data(buffer.prefix(max(count, 0)))
    }
}
