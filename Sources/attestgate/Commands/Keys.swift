import Policy
import Primitives

extension Command {
    static let keygen: Command = Command(
        name: "keygen", operands: ["[FILE]"], summary: "Make a P-256 key for session.keys; without FILE, print it"
    ) { arguments in
        let key = try PrivateKey(generating: .p256)
        guard let path = arguments.operands.first else { return try File.standardOutput.write(key.pem) }
        try File.create(path, key.pem, secret: true)
        say("Wrote \(path). List it in `session.keys`; the first key there signs.")
    }

    static let apiKey: Command = Command(
        name: "api-key", operands: ["[NAME]"], summary: "Make an API key for a caller, and its line for the policy",
        options: [.json]
    ) { arguments in
        let name = arguments.operands.first ?? "partner"
        let key = "agk_" + Bytes.random(32).base64URL
        guard !arguments.has("json") else {
            return say(JSON.of(["key": key, "name": name, "sha256": key.sha256.hex]).serialized)
        }
        say(
            """
            Give this to the caller, who sends it as X-Api-Key. It is not stored anywhere:

              \(key)

            Add this under `callers:` in the policy, and list the name in a route's `callers`:

              \(name.json.serialized): {api_key: {header: X-Api-Key, sha256: ["\(key.sha256.hex)"]}}
            """)
    }

    static let account: Command = Command(
        name: "account", operands: ["NAME"], summary: "Make a token for the console, and its line for the policy",
        options: [Option("role", "ROLE", "viewer (default), support or admin"), .json]
    ) { arguments in
        let name = arguments.operands[0]
        let role = try arguments.choice("role") ?? Policy.Admin.Role.viewer
        let token = "aga_" + Bytes.random(32).base64URL
        guard !arguments.has("json") else {
            return say(
                JSON.of(["token": token, "name": name, "role": role.rawValue, "sha256": token.sha256.hex]).serialized)
        }
        say(
            """
            This is the account's password in a browser, and its bearer token. It is not stored anywhere:

              \(token)

            Add this under `admin.accounts` in the policy:

              - {name: \(name.json.serialized), role: \(role), sha256: "\(token.sha256.hex)"}
            """)
    }

    static let debugCredential: Command = Command(
        name: "debug-credential", operands: ["[NAME]"],
        summary: "Make a credential for simulators and CI, and its line for the policy",
        options: [
            Option("name", "NAME", "What logs call it (default ci)"),
            Option("expires", "DATE", "When it ends (default in 90 days)"),
            Option("tier", "NAME", "The tier of its installs, for staging (default debug)"), .json,
        ]
    ) { arguments in
        let name = arguments.operands.first ?? arguments["name"] ?? "ci"
        let credential = "agd_" + Bytes.random(32).base64URL
        let expires =
            try arguments.time("expires") ?? Timestamp(seconds: Timestamp.now.seconds / 86400 * 86400) + .days(90)
        let tier = try arguments.parsed("tier", "a tier's name, such as standard") { name in
            name.isPlainName ? name : nil
        }
        guard expires > .now else { throw UsageError("--expires is in the past") }
        guard !arguments.has("json") else {
            return say(
                JSON.of([
                    "credential": credential, "name": name, "sha256": credential.sha256.hex, "expires": expires,
                    "tier": tier,
                ])
                .serialized)
        }
        say(
            """
            Give this to the build or the CI job. It is not stored anywhere:

              \(credential)

            Add this under the app's `debug:` in the policy:

              - {name: \(name.json.serialized), sha256: "\(credential.sha256.hex)", expires: \(expires.description.replacing("T00:00:00Z", with: ""))\(tier.map { ", tier: " + $0 } ?? "")}
            """)
    }
}
