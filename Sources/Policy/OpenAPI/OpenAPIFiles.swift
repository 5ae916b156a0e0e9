import Primitives

/// The files of an OpenAPI description, and the `$ref`s between them.
final class OpenAPIFiles {
    /// A value, and the file that its references start from.
    struct Located {
        let node: Node
        let file: String

        /// Empty for anything but a map.
        var members: [(key: String, value: Located)] {
            guard case .map(let entries) = node.content else { return [] }
            return entries.map { ($0.key, Located(node: $0.value, file: file)) }
        }

        var items: [Located] {
            guard case .list(let nodes) = node.content else { return [] }
            return nodes.map { Located(node: $0, file: file) }
        }

        var text: String? { if case .scalar(let text) = node.content { text.trimmed } else { nil } }

        /// JSON is read without line numbers.
        var place: String { node.position == .nowhere ? file : node.position.description }

        subscript(key: String) -> Located? {
            guard case .map(let entries) = node.content else { return nil }
            return entries.first { $0.key == key }.map { Located(node: $0.value, file: file) }
        }
    }

    private static let limits: YAMLTree.Limits = YAMLTree.Limits(
        size: OpenAPIRoutes.maximumSize, depth: 128, weight: 10_000_000)
    private static let maximumFiles: Int = 20_000
    private static let maximumHops: Int = 16

    /// Keys that are repeated, of which the first counts.
    private(set) var flaws: PolicyError = PolicyError()
    private let read: (String) throws -> Bytes
    private var roots: [String: Node] = [:]
    private var size: Int = 0

    init(reading read: @escaping (String) throws -> Bytes) { self.read = read }

    func root(of path: String) throws -> Located {
        if let known = roots[path] { return Located(node: known, file: path) }
        let bytes = try read(path)
        size += bytes.count
        guard size <= Self.limits.size, roots.count < Self.maximumFiles else {
            throw OperatorError(
                "the description is larger than \(Self.limits.size >> 20) MiB or \(Self.maximumFiles) files")
        }
        // libyaml refuses some of JSON, such as an escaped emoji, but it says on which line a mistake is.
        let json = try? JSON(parsingTyped: bytes, maximumDepth: Self.limits.depth)
        let node = try json.map(Node.init) ?? YAMLTree.read(bytes, file: path, limits: Self.limits, errors: &flaws)
        roots[path] = node
        return Located(node: node, file: path)
    }

    /// The members of an object, and then those that its `$ref` leads to and that it lacks.
    func members(of object: Located) throws -> [(key: String, value: Located)] {
        var members: [(key: String, value: Located)] = []
        var current = object
        for _ in 0...Self.maximumHops {
            let taken = Set(members.map(\.key) + ["$ref"])
            members += current.members.filter { !taken.contains($0.key) }
            guard let reference = current["$ref"] else { return members }
            current = try target(of: reference)
        }
        throw OperatorError("\(current.place): a chain of $refs has no end; take out the one that leads back")
    }

    private func target(of reference: Located) throws -> Located {
        let text = reference.text ?? ""
        let subject = "\(reference.place): the $ref `\(text.clipped())`"
        let (file, pointer) = text.cut(at: "#") ?? (text, "")
        guard !file.contains("://"), !file.hasPrefix("//") else {
            throw OperatorError("\(subject) is a URL, and nothing is fetched; bundle the description into one file")
        }
        var found: Located?
        do {
            found = try root(
                of: file.isEmpty ? reference.file : File.path(file.percentDecoded.text, from: reference.file))
        } catch let error as OperatorError { throw OperatorError("\(subject): \(error)") }
        for step in pointer.percentDecoded.text.pieces("/").dropFirst() {
            found = found?[step.replacing("~1", with: "/").replacing("~0", with: "~")]
        }
        guard let found, case .map = found.node.content, pointer.isEmpty || pointer.hasPrefix("/") else {
            throw OperatorError("\(subject) leads to no object; correct it")
        }
        return found
    }
}

extension Node {
    fileprivate init(_ json: JSON) {
        let content: Content =
            switch json {
            case .null: .null
            case .array(let items): .list(items.map(Node.init))
            case .object(let members): .map(members.map { ($0.name, Position.nowhere, Node($0.value)) })
            case .string(let text): .scalar(text)
            case .bool, .int, .double: .scalar(json.serialized)
            }
        self.init(content: content, position: .nowhere)
    }
}
