import Policy
import Primitives

extension Command {
    static let initialize: Command = Command(
        name: "init", summary: "Write a starting policy, in observe mode. With no options, it asks",
        options: [
            Option("upstream", "URL", "Your API (default http://127.0.0.1:9000)"),
            Option("apple-app-id", "ID", "The App ID prefix, a dot and the bundle ID; may be repeated"),
            Option("android-package", "NAME", "The Android package"),
            Option("android-certificate", "SHA256", "The app signing key's digest from Play Console; may be repeated"),
            Option("service-account", "FILE", "The Google service account's JSON key"),
            Option("openapi", "FILE", "An OpenAPI 3 or Swagger 2 description; each operation gets a named route"),
            Option("base-path", "PATH", "With --openapi, replaces the base path of its servers; / for none"),
            Option("app", "NAME", "A name for the app (default app)"),
            Option("listen", "ADDRESS", "Where to listen (default 127.0.0.1:8080)"),
            Option("policy", "FILE", "Where to write (default policy.yaml); - prints it"),
        ]
    ) { arguments in
        let path = arguments["policy"] ?? "policy.yaml"
        guard path == "-" || !File.exists(path) else {
            throw OperatorError("\(path) exists; remove it, or name another file with --policy")
        }
        let operations = try operations(arguments)
        let asks = File.standardInput.isTerminal && !arguments.has("apple-app-id") && !arguments.has("android-package")
        func answers(_ option: String, _ question: String) -> [String] {
            guard asks, !arguments.has(option) else { return arguments.all(option) }
            try? File.standardError.write(question + ": ")
            return [readLine()?.trimmed ?? ""].filter { !$0.isEmpty }
        }
        let quoted = { (values: [String]) in values.map(\.json.serialized).joined(separator: ", ") }
        let upstream = answers("upstream", "Your API's URL [http://127.0.0.1:9000]").last ?? "http://127.0.0.1:9000"
        var platforms: [String] = []
        if case let ids = answers("apple-app-id", "Apple App ID, such as ABCDE12345.com.example.shop [none]"),
            !ids.isEmpty
        {
            platforms += ["apple:", "  app_ids: [\(quoted(ids))]"]
        }
        if let package = answers("android-package", "Android package [none]").last {
            let digests = answers("android-certificate", "SHA-256 of the app signing key, from Play Console")
            guard !digests.isEmpty else { throw UsageError("an Android app needs --android-certificate") }
            let account = answers("service-account", "Service account key file [add later]").last.map { file in
                // A policy's paths start from its own folder.
                path.contains("/") && !file.hasPrefix("/")
                    ? environmentVariable("PWD").map { "\($0)/\(file)" } ?? file : file
            }
            platforms += [
                "android:", "  package: \(quoted([package]))", "  certificates: [\(quoted(digests))]",
                account.map { "  service_account: \(quoted([$0]))" }
                    ?? "  # service_account: google.json   # For Play verdicts. No route can enforce `standard` without it",
            ]
        }
        guard !platforms.isEmpty else { throw UsageError("give --apple-app-id, --android-package or both") }

        let text = """
            listen: \(quoted([arguments["listen"] ?? "127.0.0.1:8080"]))
            admin: 127.0.0.1:9901   # the console, metrics and health checks

            upstreams:
              api: \(quoted([upstream]))

            apps:
              \(quoted([arguments["app"] ?? "app"])):
            \(platforms.map { "    " + $0 }.joined(separator: "\n"))

            routes:\(operations.map(lines(of:)) ?? "")
              # Health checks, webhooks and web pages cannot attest. Give each a route like this before you enforce:
              # - {path: /health, proof: none}
              # No request is refused for its proof, and the console shows which ones enforcing would refuse.
              # When that figure is small enough, go to `mode: 10%`, and then to `mode: enforce`.
            \(operations?.takesEverything == true ? "" : "  - path: /**\n    mode: observe")

            """
        do { _ = try Policy(yaml: text.bytes, path: path, environment: environmentVariable) } catch {
            throw OperatorError("nothing was written, because the policy would be wrong:\n\(error)")
        }
        guard path != "-" else { return try File.standardOutput.write(text) }
        try File.create(path, text)
        say("Wrote \(path). Start with `attestgate serve --policy \(path)`, and open the link that it shows.")
    }

    private static func operations(_ arguments: Arguments) throws -> OpenAPIRoutes? {
        guard let path = arguments["openapi"] else {
            guard !arguments.has("base-path") else { throw UsageError("--base-path needs --openapi") }
            return nil

        }
        let basePath = try arguments.parsed("base-path", "a path such as /v1") { $0.hasPrefix("/") ? $0 : nil }
        let routes = try OpenAPIRoutes(path: path, basePath: basePath) {
            try File.readDecoded($0, limit: OpenAPIRoutes.maximumSize)
        }
        for note in routes.notes { complain("note: \(note.printable)") }
        return routes
    }

    /// The lines for `--openapi`, each after a line break.
    private static func lines(of routes: OpenAPIRoutes) -> String {
        let lines = routes.entries.map { entry in
            let methods = entry.method.map { " methods: [\($0)]," } ?? ""
            return
                "  - {name: \(entry.name.json.serialized),\(methods) path: \(entry.path.json.serialized), mode: observe}"
                + (entry.alsoServes.isEmpty ? "" : "   # also " + entry.alsoServes.joined(separator: ", "))
        }
        return
            (["", "  # One for each operation of the API. Where one is public, write `proof: none` for its mode."]
            + lines + [""])
            .joined(separator: "\n")
    }
}
