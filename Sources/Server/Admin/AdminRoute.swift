import HTTP
import Net
import Operations
import Policy
import Primitives
import Telemetry

/// One row of the admin listener's table.
struct AdminRoute {
    let method: String
    /// `*` stands for one segment.
    let path: String
    /// The least that may use it.
    let role: Policy.Admin.Role
    /// Nil for something that is not there.
    let answer: (AdminRequest) async throws -> Response?

    static func api(
        _ method: String, _ path: String, _ role: Policy.Admin.Role,
        _ json: @escaping (AdminRequest) async throws -> JSON?
    ) -> AdminRoute {
        AdminRoute(method: method, path: path, role: role) { request in
            guard let answer = try await json(request) else { return nil }
            // A report may be megabytes long.
            return await inBackground { Response(json: answer) }
        }
    }
}

/// A request that has been let in.
struct AdminRequest {
    /// Room for the ids of a bulk action.
    static let maximumBody: Int = 4 << 20

    let staff: Staff
    /// What stood for the route's `*`.
    let name: String
    private let head: RequestHead
    private let body: JSON

    init(_ head: RequestHead, body: Bytes, name: String, from staff: Staff) throws(AdminProblem) {
        self.head = head
        self.name = name
        self.staff = staff
        guard let json = body.isEmpty ? JSON.null : try? JSON(parsing: body), json == .null || json.members != nil
        else { throw AdminProblem(400, "the body is not a JSON object") }
        self.body = json
    }

    /// Who is asking for a change, and why.
    func author() throws -> AuditEntry.Author {
        let reason = try member("reason", "text") { $0.string } ?? query("reason")
        return try AuditEntry.Author(name: staff.name, email: staff.email, reason: reason)
    }

    func query(_ name: String) -> String? { head.query(name) }

    func number(_ name: String, in range: ClosedRange<Int>) throws(AdminProblem) -> Int? {
        guard let text = query(name) else { return nil }
        guard let value = Int(text), range.contains(value) else {
            throw AdminProblem(400, "`\(name)` takes a whole number from \(range.lowerBound) to \(range.upperBound)")
        }
        return value
    }

    /// A member of the body. Nil when it is absent.
    func member<Value>(_ name: String, _ expected: String, _ read: (JSON) -> Value?) throws(AdminProblem) -> Value? {
        guard body[name] != .null else { return nil }
        guard let value = read(body[name]) else { throw AdminProblem(400, "`\(name)` takes \(expected)") }
        return value
    }

    func required<Value>(_ name: String, _ expected: String, _ read: (JSON) -> Value?) throws(AdminProblem) -> Value {
        guard let value = try member(name, expected, read) else {
            throw AdminProblem(400, "the body lacks `\(name)`: \(expected)")
        }
        return value
    }
}
