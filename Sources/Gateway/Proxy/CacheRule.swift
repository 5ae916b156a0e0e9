import HTTP
import Primitives

extension Headers {
    /// Keeps a shared cache in front of the gateway from handing a protected reply to a stranger, unless the API says
    /// that the reply is for everyone.
    mutating func markPrivateUnlessShared() {
        guard let given = joined("cache-control") else { return add("Cache-Control", "private") }
        let isSettled = given.split(separator: UInt8(ascii: ",")).contains { directive in
            let text = directive.trimmed
            return text.equalsIgnoringCase("private") || text.equalsIgnoringCase("no-store")
                || text.equalsIgnoringCase("public") || text.startsIgnoringCase(with: "s-maxage=")
        }
        guard !isSettled else { return }
        remove("cache-control")
        add("Cache-Control", given.isEmpty ? "private" : "private, " + given.text)
    }
}
