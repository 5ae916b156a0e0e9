import Primitives

/// One method on one path of an OpenAPI description.
struct OpenAPIOperation {
    private typealias Located = OpenAPIFiles.Located

    private static let methods: Set<String> = [
        "GET", "PUT", "POST", "DELETE", "OPTIONS", "HEAD", "PATCH", "TRACE", "QUERY", "CONNECT",
    ]
    /// Stands for every method.
    static let anyMethod: String = "ANY"

    let method: String
    /// As the description has it, with its parameters in braces.
    let template: String
    let basePath: String
    let id: String?
    /// What the parameters that hold slashes stand for, by their names.
    let shapes: [String: String]

    /// Every operation, in the description's order. `basePath` replaces that of every server.
    static func all(in path: String, files: OpenAPIFiles, basePath: String?, notes: inout [String]) throws
        -> [OpenAPIOperation]
    {
        let root = try files.root(of: path)
        try checkVersion(of: root)
        var differ = false
        func base(of servers: Located?) -> String? {
            let served = basePaths(of: servers)
            differ = differ || Set(served).count > 1
            return served.first
        }
        let hostTemplate = root["x-ms-parameterized-host"]?["hostTemplate"]?.text.map(Self.path(ofURL:)) ?? ""
        let usual = base(of: root["servers"]) ?? hostTemplate + "/" + (root["basePath"]?.text ?? "")
        var operations: [OpenAPIOperation] = []
        // Azure keeps the paths that only a query tells apart in a list of their own.
        let paths = try ["paths", "x-ms-paths"].compactMap { root[$0] }.flatMap { try files.members(of: $0) }
        for (template, item) in paths where !template.hasPrefix("x-") {
            let members = try files.members(of: item)
            let ofPath = base(of: members.first { $0.key == "servers" }?.value)
            let shared = shapes(ofParametersIn: members, files: files)
            var found = members.first { $0.key == "additionalOperations" }?.value.members ?? []
            found = found.filter { !$0.key.isEmpty && $0.key.utf8.count <= 20 && $0.key.utf8.allSatisfy(\.isLetter) }
            for (key, value) in members {
                if methods.contains(key.uppercased()) {
                    found.append((key, value))
                } else if ["any", "all"].contains(key.lowercased()) || key.hasSuffix("-any-method") {
                    found.append((anyMethod, value))
                } else if value["operationId"] != nil || value["responses"] != nil {
                    notes.append("\(template.clipped()) has no route for `\(key.clipped())`, which is no method")
                }
            }
            if found.isEmpty { notes.append("\(template.clipped()) has no route: it has no operation") }
            for (method, value) in found {
                let operation = try files.members(of: value)
                let own = base(of: operation.first { $0.key == "servers" }?.value)
                operations.append(
                    OpenAPIOperation(
                        method: method.uppercased(), template: template.trimmed,
                        basePath: basePath ?? own ?? ofPath ?? usual,
                        id: operation.first { $0.key == "operationId" }?.value.text,
                        shapes: shared.merging(shapes(ofParametersIn: operation, files: files)) { $1 }))
            }
            guard operations.count < RouteTable.maximumRoutes else { throw tooMany(in: path) }
        }
        guard !operations.isEmpty else { throw OperatorError("\(path) has no operation under `paths`") }
        if basePath == nil, differ {
            notes.append("the servers' base paths differ, and the first is used; choose another with --base-path")
        }
        return operations
    }

    static func tooMany(in path: String) -> OperatorError {
        OperatorError(
            "\(path) has more operations than the \(RouteTable.maximumRoutes) routes of a policy; write routes with ** instead"
        )
    }

    /// GitHub, Azure and Google each have a way to say that a parameter holds slashes. Others only show it.
    private static func shapes(ofParametersIn owner: [(key: String, value: Located)], files: OpenAPIFiles) -> [String:
        String]
    {
        var shapes: [String: String] = [:]
        for listed in owner.first(where: { $0.key == "parameters" })?.value.items.prefix(256) ?? [] {
            // A parameter that cannot be found is no reason to stop.
            let members = Dictionary(((try? files.members(of: listed)) ?? []).map { ($0.key, $0.value) }) { first, _ in
                first
            }
            guard members["in"]?.text == "path", let name = members["name"]?.text else { continue }
            func said(_ key: String) -> String { (members[key] ?? members["schema"]?[key])?.text ?? "" }
            let isMarked = ["x-multi-segment", "x-ms-skip-url-encoding", "allowReserved"].contains {
                said($0) == "true"
            }
            let examples =
                [said("example"), said("x-example")]
                + (members["examples"]?.members ?? []).compactMap { $0.value["value"]?.text }
            let showsSlash = examples.contains { $0.contains("/") && !$0.contains("://") }
            shapes[name] =
                PathTemplate.shape(ofPattern: said("pattern"))
                ?? (isMarked || showsSlash || said("format") == "path" ? "**" : nil)
        }
        return shapes
    }

    private static func checkVersion(of root: Located) throws {
        guard let field = root["openapi"] ?? root["swagger"] ?? root["swaggerVersion"] else {
            throw OperatorError("\(root.file) is no OpenAPI description: it has neither `openapi` nor `swagger`")
        }
        let version = field.text ?? ""
        guard ["2", "3"].contains(version.pieces(".")[0]) else {
            throw OperatorError(
                "\(field.place): version `\(version.clipped(to: 20))` cannot be read; give OpenAPI 3 or Swagger 2")
        }
    }

    /// The path of each server's URL, with its variables at their defaults.
    private static func basePaths(of servers: Located?) -> [String] {
        (servers?.items ?? []).compactMap { server in
            guard var url = server["url"]?.text?.clipped(to: 2048) else { return nil }
            for (name, variable) in (server["variables"]?.members ?? []).prefix(64) {
                guard let value = variable["default"]?.text, url.utf8.count <= 2048 else { continue }
                url = url.replacing("{\(name)}", with: value.clipped(to: 2048))
            }
            return path(ofURL: url)
        }
    }

    private static func path(ofURL url: String) -> String {
        var segments = url.prefix { $0 != "?" && $0 != "#" }.pieces("/")[...]
        if url.hasPrefix("//") || segments.count > 2 && segments[0].hasSuffix(":") && segments[1].isEmpty {
            segments = segments.dropFirst(3)
        } else if segments[0].contains(where: { ".:{".contains($0) }) || segments[0] == "localhost" {
            // A host without its scheme, a variable that stands for both, or the dot of a relative URL.
            segments = segments.dropFirst()
        }
        return segments.filter { !$0.isEmpty }.map { "/" + $0 }.joined()
    }
}
