import HTTP
import Primitives

extension Headers {
    /// Keeps a shared cache in front of the gateway from handing a protected reply to a stranger. With `unlessShared`,
    /// the API may say that the reply is for everyone.
    mutating func markPrivate(unlessShared mayBeShared: Bool) {
        guard contains(named: { $0.isCacheInstruction }) else { return add("Cache-Control", "private") }
        let directives = (joined("cache-control") ?? []).split { $0.is(",") }.map(\.trimmed)
        let own = directives.filter { !$0.equalsIgnoringCase("public") && !$0.startsIgnoringCase(with: "s-maxage") }
        if mayBeShared, own.count < directives.count { return }
        removeAll { $0.isCacheInstruction && (!mayBeShared || $0.equalsIgnoringCase("cache-control")) }
        // A quoted list of fields may hold either word.
        let isSettled =
            own.contains { $0.equalsIgnoringCase("private") || $0.equalsIgnoringCase("no-store") }
            && !own.contains { $0.contains { $0.is("\"") } }
        add("Cache-Control", ((isSettled ? [] : ["private"]) + own.map(\.text)).joined(separator: ", "))
    }
}

extension Span where Element == UInt8 {
    /// `Cache-Control`, and those that nginx and CDNs obey above it.
    fileprivate var isCacheInstruction: Bool {
        count >= 12
            && (extracting(last: 13).equalsIgnoringCase("cache-control") || equalsIgnoringCase("x-accel-expires")
                || equalsIgnoringCase("surrogate-control") || equalsIgnoringCase("edge-control"))
    }
}
