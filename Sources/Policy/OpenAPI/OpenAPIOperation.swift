import Primitives

/// One method on one path of an OpenAPI description.
struct OpenAPIOperation {
    private typealias Located = OpenAPIFiles.Located

    private static let methods: Set<String> = [
        "GET", "PUT", "POST", "DELETE", "OPTIONS", "HEAD", "PATCH", "TRACE", "QUERY",
    ]

    let method: String
    /// As the description has it, with its parameters in braces.
    let template: String
    let basePath: String
    let id: String?

    /// Every operation, in the description's order. `basePath` replaces that of every server.
    static func all(in path: String, files: OpenAPIFiles, basePath: String?, notes: inout [String]) throws
        -> [OpenAPIOperation]
    {
        let root = try files.root(of: path)
        try checkVersion(of: root)
        let served = basePaths(of: root["servers"])
        let usual = served.first ?? root["basePath"]?.text ?? ""
        if basePath == nil, Set(served).count > 1 {
            notes.append("the servers' base paths differ, and the first is used; choose another with --base-path")
        }
        var operations: [OpenAPIOperation] = []
        let paths = try root["paths"].map { try files.members(of: $0) } ?? []
        for (template, item) in paths where !template.hasPrefix("x-") {
            let members = try files.members(of: item)
            let ofPath = basePaths(of: members.first { $0.key == "servers" }?.value).first
            for (key, value) in members where methods.contains(key.uppercased()) {
                let operation = try files.members(of: value)
                let own = basePaths(of: operation.first { $0.key == "servers" }?.value).first
                operations.append(
                    OpenAPIOperation(
                        method: key.uppercased(), template: template.trimmed,
                        basePath: basePath ?? own ?? ofPath ?? usual,
                        id: operation.first { $0.key == "operationId" }?.value.text))
            }
            guard operations.count < RouteTable.maximumRoutes else {
                throw OperatorError(
                    "\(path) has more operations than the \(RouteTable.maximumRoutes) routes of a policy; write routes with ** instead"
                )
            }
        }
        guard !operations.isEmpty else { throw OperatorError("\(path) has no operation under `paths`") }
        return operations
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
}
