import Gateway
import HTTP
import Operations
import Policy
import Primitives

/// Who is using the admin listener.
struct Staff {
    let name: String
    var email: String?
    let role: Policy.Admin.Role
}

/// Why the admin listener does not do what was asked.
struct AdminProblem: Error {
    let status: Int
    let message: String

    init(_ status: Int, _ message: String) {
        self.status = status
        self.message = message
    }

    var response: Response {
        var response = Response(status: status, json: .of(["error": message]))
        if status == 401 { response.headers.add("WWW-Authenticate", "Basic realm=\"attestgate\"") }
        return response
    }
}

/// Lets in a request for anything but a health check.
struct AdminAccess {
    let settings: Policy.Admin
    let singleSignOn: SingleSignOn?
    let localToken: LocalToken?

    func identify(_ exchange: any Exchange) async throws(AdminProblem) -> Staff {
        let request = exchange.request
        try refuseOtherOrigins(request)
        guard settings.asksForCredentials else { return try localUser(request) }
        if let secret = Self.secret(in: request.headers["authorization"] ?? []) {
            if settings.token?.equalsSecret(secret) == true { return Staff(name: "admin token", role: .admin) }
            if let account = settings.accounts.first(where: { $0.sha256.equalsSecret(secret.sha256) }) {
                return Staff(name: account.name, role: account.role)
            }
        }
        let usual = "send the admin token or an account's token, as a bearer token or as the password"
        switch await singleSignOn?.identify(exchange) {
        case .signedIn(let subject, let email, let role?): return Staff(name: subject, email: email, role: role)
        case .signedIn: throw AdminProblem(403, "you are signed in, but none of your groups has a role")
        case .refused(let failure) where failure.code == .vendorUnavailable:
            throw AdminProblem(503, "the sign-on's keys cannot be fetched; an account's token still works")
        case .refused(let failure) where failure.code == .callerInvalid:
            throw AdminProblem(401, "the sign-on's JWT does not hold (\(failure.reason)); sign in again, or \(usual)")
        case .refused, nil: throw AdminProblem(401, usual)
        }
    }

    private func refuseOtherOrigins(_ request: RequestHead) throws(AdminProblem) {
        let headers = request.headers
        // A browser says where a request comes from, and knows better than a Host that a proxy may have rewritten.
        let site = headers["sec-fetch-site"]?.text ?? "none"
        guard site != "same-origin" else { return }
        // Following a link to the page itself is harmless.
        let isLink =
            request.method == "GET" && request.path.text == "/" && headers["sec-fetch-dest"]?.text == "document"
        let host = request.host.text.lowercased()
        guard isLink || site == "none",
            headers["origin"].map({ ["http://" + host, "https://" + host].contains($0.text.lowercased()) }) ?? true
        else { throw AdminProblem(403, "requests from other origins are refused") }
    }

    private func localUser(_ request: RequestHead) throws(AdminProblem) -> Staff {
        guard settings.listen.isLoopback else {
            throw AdminProblem(403, "set admin.token, admin.accounts or admin.sso to use this off loopback")
        }
        // Another site's name can be made to resolve to loopback, but it still shows here.
        guard HostPort(request.host.text.lowercased(), defaultPort: 80)?.isLoopback == true else {
            throw AdminProblem(403, "use localhost or a loopback address")
        }
        if request.path.text == "/metrics" { return Staff(name: "loopback", role: .viewer) }
        guard let localToken else { throw AdminProblem(403, "the console is off; the gateway's log says why") }
        guard Self.secret(in: request.headers["authorization"] ?? []).map(localToken.text.equalsSecret) == true else {
            throw AdminProblem(401, "send the token in \(localToken.path), as a bearer token or as the password")
        }
        return Staff(name: "admin token", role: .admin)
    }

    private static func secret(in authorization: ByteSlice) -> String? {
        if authorization.startsIgnoringCase(with: "bearer ") { return authorization.dropFirst(7).trimmed.text }
        return authorization.startsIgnoringCase(with: "basic ")
            ? authorization.dropFirst(6).base64Decoded?.text.cut(at: ":")?.after : nil
    }
}
