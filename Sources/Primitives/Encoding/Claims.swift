/// Reading the claims of another party's JWT.
extension JSON {
    /// The claim of that whole name, or else what it leads to as a path, such as `realm_access.roles`. Each step's name
    /// may have dots of its own, and a step into a list gives a list.
    package func claim(at path: String) -> JSON {
        if let items = array { return .array(items.flatMap { $0.claim(at: path).claimValues }.map(JSON.string)) }
        guard self[path] == .null else { return self[path] }
        for member in members ?? [] where path.utf8.starts(with: (member.name + ".").utf8) {
            let found = member.value.claim(at: path.slice.dropFirst(member.name.utf8.count + 1).text)
            if found != .null { return found }
        }
        return .null
    }

    /// A claim's one value, or those of its list. Zitadel writes roles as the names of objects that say who granted each.
    package var claimValues: [String] {
        if let members { return members.filter { $0.value.members?.isEmpty == false }.map(\.name) }
        return (array ?? [self]).compactMap { $0.string ?? ($0.bool != nil || $0.isNumber ? $0.serialized : nil) }
    }
}
