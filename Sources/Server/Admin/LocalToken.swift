import Policy
import Primitives

/// The admin token of a listener on loopback whose policy names no credential. Other users of the machine, and any
/// proxy on it, can reach that listener too.
package struct LocalToken: Sendable {
    package let text: String
    package let path: String

    /// Reads it, or makes it at the first start. Nil where the policy needs none.
    init?(for admin: Policy.Admin?) throws {
        guard let admin, !admin.asksForCredentials, admin.listen.isLoopback else { return nil }
        path = admin.tokenFile
        do { try File.create(path, Bytes.random(24).hex + "\n", secret: true) } catch {
            guard File.exists(path) else { throw error }
        }
        guard try File(reading: path).isPrivate else {
            throw OperatorError("\(path) belongs to another user, or others may read it; delete it")
        }
        text = try File.readText(path).trimmed
        guard text.utf8.count >= 16 else { throw OperatorError("\(path) holds no token; delete it") }
    }

    /// Opens the console with no further step.
    package func link(to listener: HostPort) -> String { "http://admin:\(text.percentEncoded)@\(listener)/" }
}
