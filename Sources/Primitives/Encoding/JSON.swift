/// A JSON value. Objects keep their members in order.
package enum JSON: Equatable, Sendable {
    case null
    case bool(Bool)
    case int(Int)
    case double(Double)
    case string(String)
    case array([JSON])
    case object([Member])

    package struct Member: Equatable, Sendable {
        package let name: String
        package let value: JSON

        package init(_ name: String, _ value: JSON) {
            self.name = name
            self.value = value
        }

        /// Most names differ in their length, which is quicker to see than comparing them.
        @inline(__always) func isNamed(_ other: String) -> Bool { name.utf8.count == other.utf8.count && name == other }
    }

    /// The member of that name, or `.null`.
    package subscript(name: String) -> JSON {
        get {
            guard case .object(let members) = self else { return .null }
            for index in members.indices where members[index].isNamed(name) { return members[index].value }
            return .null
        }
        set {
            let others = (members ?? []).filter { $0.name != name }
            self = .object(newValue == .null ? others : others + [Member(name, newValue)])
        }
    }

    /// This object with the members of another, which replace those of the same name.
    package func adding(_ other: JSON) -> JSON {
        (other.members ?? []).reduce(into: self) { $0[$1.name] = $1.value }
    }

    package var string: String? { if case .string(let value) = self { value } else { nil } }
    package var int: Int? { if case .int(let value) = self { value } else { nil } }
    package var bool: Bool? { if case .bool(let value) = self { value } else { nil } }
    package var array: [JSON]? { if case .array(let value) = self { value } else { nil } }
    package var members: [Member]? { if case .object(let value) = self { value } else { nil } }
    /// The strings in an array; empty for anything else.
    package var strings: [String] { array?.compactMap(\.string) ?? [] }
    /// A number, whether or not it was written as a string.
    package var looseInt: Int? { int ?? string.flatMap { Int($0) } }

    package var isNumber: Bool {
        switch self {
        case .int, .double: true
        default: false
        }
    }

    /// An object from Swift values; those that are nil are left out.
    package static func of(_ members: KeyValuePairs<String, (any JSONValue)?>) -> JSON {
        .object(members.compactMap { name, value in value.map { Member(name, $0.json) } })
    }
}

/// A Swift value with an obvious JSON form.
package protocol JSONValue {
    var json: JSON { get }
}

extension JSON: JSONValue { package var json: JSON { self } }
extension String: JSONValue { package var json: JSON { .string(self) } }
extension Int: JSONValue { package var json: JSON { .int(self) } }
extension Double: JSONValue { package var json: JSON { .double(self) } }
extension Bool: JSONValue { package var json: JSON { .bool(self) } }
extension Timestamp: JSONValue { package var json: JSON { .string(description) } }

extension Array: JSONValue where Element: JSONValue {
    // A key path would be built anew in each call.
    package var json: JSON { .array(map { $0.json }) }
}

extension Dictionary: JSONValue where Key == String, Value: JSONValue {
    package var json: JSON { .object(sorted { $0.key < $1.key }.map { JSON.Member($0.key, $0.value.json) }) }
}
