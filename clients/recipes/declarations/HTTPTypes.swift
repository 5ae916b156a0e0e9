// The parts of Swift HTTP Types that the recipe calls, for type checking.
public struct HTTPField {
    public struct Name: Sendable {
        public static var authorization: Name { fatalError() }
        public init?(_ name: String) { fatalError() }
    }
}

public struct HTTPFields: Sendable {
    public subscript(name: HTTPField.Name) -> String? {
        get { fatalError() }
        set { fatalError() }
    }
}

public struct HTTPRequest: Sendable {
    public struct Method: Sendable { public let rawValue: String }

    public var method: Method
    public var path: String?
    public var headerFields: HTTPFields
}

public struct HTTPResponse: Sendable { public var headerFields: HTTPFields }
