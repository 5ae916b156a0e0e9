// Only what the module calls, for type checking without Expo.
public protocol AnyDefinition {}

public struct ModuleDefinition {}

@resultBuilder public enum ModuleDefinitionBuilder {
    public static func buildBlock(_ definitions: any AnyDefinition...) -> ModuleDefinition { fatalError() }
}

public protocol AnyModule: AnyObject {
    @ModuleDefinitionBuilder func definition() -> ModuleDefinition
}

open class BaseModule {}

public typealias Module = AnyModule & BaseModule

// swift-format-ignore: AlwaysUseLowerCamelCase
public func Name(_ name: String) -> any AnyDefinition { fatalError() }

// swift-format-ignore: AlwaysUseLowerCamelCase
public func AsyncFunction<Value, First, Second>(
    _ name: String, _ closure: sending @escaping @Sendable (First, Second) async throws -> Value
) -> any AnyDefinition { fatalError() }
