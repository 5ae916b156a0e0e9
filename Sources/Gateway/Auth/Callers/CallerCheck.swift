import HTTP
import Policy
import Primitives

/// One condition of a caller, such as an API key. It consumes nothing.
protocol CallerCheck: AnyObject {
    func check(_ context: RequestContext) async -> CallerCheckResult
}

enum CallerCheckResult {
    /// `client` tells the caller's clients apart where the subject does not.
    case holds(subject: String?, client: String? = nil)
    /// It holds by something that the client did not present, such as its address.
    case holdsWithoutCredential
    /// The request does not bring what it takes.
    case absent(String)
    case invalid(reason: String, detail: String)
    /// It cannot be checked at present.
    case unavailable(Failure)
}
