import HTTP
import Policy
import Primitives

/// The methods that a request names beside its own, which some frameworks obey.
extension RequestHead {
    /// No client needs more, and each one multiplies the work of routing.
    private static let maximumOverrideBytes: Int = 64

    /// From the three usual headers, and from `_method` in the query, which frameworks usually obey on a POST alone.
    func methodOverrides(inAnyQuery: Bool = false) throws(Failure) -> [String] {
        var given = headers.values(named: { $0.isMethodOverride })
        if inAnyQuery || method == "POST" {
            for field in FormField.all(in: queryString, separators: "&;") where field.name == "_method" {
                if let value = field.value { given.append(value[...]) }
            }
        }
        guard !given.isEmpty else { return [] }
        guard given.reduce(0, { $0 + $1.count + 1 }) <= Self.maximumOverrideBytes else {
            throw Failure(.pathAmbiguous, "method_overrides", "expected at most 64 bytes of method overrides")
        }
        return given.flatMap { $0.text.pieces(",") }
    }

    /// Whether a header names another method. No proof covers that header, as one does the query.
    var overridesMethodByHeader: Bool {
        headers.values(named: { $0.isMethodOverride }).contains { !$0.isEmpty && $0.text.uppercased() != method }
    }
}
