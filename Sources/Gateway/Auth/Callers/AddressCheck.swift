import Primitives

final class AddressCheck: CallerCheck {
    private let ranges: [IPRange]

    private let isAlone: Bool

    /// `isAlone` when the caller has no other condition.
    init(_ ranges: [IPRange], isAlone: Bool) {
        self.ranges = ranges
        self.isAlone = isAlone
    }

    func check(_ context: RequestContext) async -> CallerCheckResult {
        let client = context.client
        // A load balancer that the policy does not list would make every stranger this caller.
        let mayBeProxy = isAlone && context.isRelayed
        return !mayBeProxy && ranges.contains { $0.contains(client) }
            ? .holdsWithoutCredential : .absent("a listed address")
    }
}
