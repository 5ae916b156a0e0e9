import AppAttest
import Gateway
import KeyAttestation
import Policy

extension Command {
    private static let at: Option = Option("at", "TIME", "Verify as of this RFC 3339 time (default now)")

    static let inspect: [Command] = [
        Command(
            name: "inspect app-attest", operands: ["FILE"],
            summary: "Verify a captured attestation, base64 or binary, against Apple's roots",
            options: [
                Option("app-id", "ID", "The App ID prefix, a dot and the bundle ID"),
                Option("client-data-hash", "BASE64", "What the app passed to attestKey"), at, .json,
            ]
        ) { arguments in
            let appID = try arguments.required("app-id")
            let now = try arguments.time("at") ?? .now
            guard let hash = try arguments.required("client-data-hash").base64Decoded else {
                throw UsageError("--client-data-hash is not base64")
            }
            let content = try captured(arguments.operands[0])
            try report(asJSON: arguments.has("json")) {
                let verified = try AttestationVerifier().verify(
                    content.wrappedBase64Decoded ?? content, clientDataHash: hash, appIDs: [appID], at: now)
                return (Facts(verified), "a genuine attestation of key \(verified.keyID.base64) for \(appID)")
            }
        },
        Command(
            name: "inspect key-attestation", operands: ["FILE"],
            summary: "Verify a PEM chain, leaf first, against Google's roots",
            options: [at, Option("revoked", "FILE", "A saved copy of Google's revocation list"), .json]
        ) { arguments in
            let now = try arguments.time("at") ?? .now
            let text = try captured(arguments.operands[0]).text
            let revoked = try arguments["revoked"].map {
                try RevocationList(json: File.readDecoded($0, limit: 16 << 20))
            }
            try report(asJSON: arguments.has("json")) {
                guard let der = try? PEM.blocks("CERTIFICATE", in: text), !der.isEmpty else {
                    throw KeyAttestationRejection.unreadable("expected certificates in PEM")
                }
                let chain = try ChainVerifier().verify(der, revoked: revoked ?? .empty, at: now)
                var facts = Facts(chain, level: try chain.hardware())
                facts.age(at: now)
                let app =
                    "\(chain.key.packages.map(\.name).joined(separator: ", ")) signed by \(chain.key.signatureDigests.map(\.hex).joined(separator: ", "))"
                return (facts, "a genuine chain for \(app)" + (revoked == nil ? "; revocation was not checked" : ""))
            }
        },
    ]

    /// An attestation may be binary, so this is not read as a string.
    private static func captured(_ path: String) throws -> Bytes { try File.readDecoded(path) }

    private static func report(asJSON: Bool, _ verify: () throws -> (facts: Facts, summary: String)) throws {
        var facts = Facts()
        var detail = ""
        var refusal: Failure?
        do {
            let verified = try verify()
            facts = verified.facts
            detail = verified.summary
        } catch let rejection as AppAttestRejection {
            refusal = Failure(rejection)
        } catch let rejection as KeyAttestationRejection {
            refusal = Failure(rejection)
        }
        detail = refusal?.detail ?? detail
        if asJSON {
            let code = refusal?.code.rawValue.json ?? .null
            say(
                JSON.of([
                    "valid": refusal == nil, "code": code, "reason": refusal?.reason, "detail": detail,
                    "facts": facts.json,
                ]).serialized)
        } else if let refusal {
            say("not valid: \(refusal.code.rawValue) (\(refusal.reason)): \(detail.printable)")
        } else {
            say("valid: \(detail.printable)\n" + table(facts.json.rows, indent: "  "))
        }
        if refusal != nil { throw Failed() }
    }
}
