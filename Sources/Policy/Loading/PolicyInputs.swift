import Primitives

/// How the loader reaches what lies outside a policy's own text, since it does no I/O itself.
package struct PolicyInputs {
    package var environment: (String) -> String?
    /// A text file's bytes in UTF-8.
    package var read: (_ path: String) throws -> Bytes = { throw OperatorError("cannot read \($0.redacted) here") }
    /// The paths that a shell pattern matches, in name order.
    package var paths: (_ pattern: String) throws -> [String] = { _ in [] }
    /// The same for every path to one file.
    package var realPath: (String) -> String = { $0 }
    /// False in a pipeline, where a variable or file that is absent is left unchecked. Such a policy must not be served.
    package var needsSecrets: Bool = true
    /// What must be whole although secrets may be absent, for a command that opens the store.
    package var needsStore: Bool = false
    /// Without them the policy has no routes.
    package var readsRoutes: Bool = true

    package init(environment: @escaping (String) -> String?) { self.environment = environment }
}

/// A value that could not be checked, because the variable or file behind it is absent.
package struct UncheckedValue: Sendable, CustomStringConvertible {
    package let position: Position
    package let cause: String

    package var description: String { "\(position): \(cause)" }
}
