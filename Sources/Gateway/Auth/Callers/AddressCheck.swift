import Primitives

final class AddressCheck: CallerCheck {
    private let ranges: [IPRange]

    init(_ ranges: [IPRange]) { self.ranges = ranges }

    func check(_ context: RequestContext) async -> CallerCheckResult {
        let client = context.client
        return ranges.contains { $0.contains(client) } ? .holdsWithoutCredential : .absent("a listed address")
    }
}
