import HTTP
import Net
import Policy
import Primitives
import Store

// The errors of the layers below, as failures. Those of a verifier are mapped by its platform's adapter.

extension Failure {
    convenience init(_ fault: HTTPFault) {
        let code: RefusalCode =
            switch fault {
            case .malformed: .requestMalformed
            case .headTooLarge: .headersTooLarge
            case .bodyTooLarge: .bodyTooLarge
            case .tooSlow: .requestTimeout
            case .overloaded: .overloaded
            }
        self.init(code, "http", fault.description, kind: fault == .bodyTooLarge ? .rejected : .brokenRequest)
    }

    static var evicted: Failure {
        Failure(
            .overloaded, "evicted", "`requests` or `held_bodies` ran short, and this client held the most",
            kind: .brokenRequest)
    }

    convenience init(_ error: StoreUnavailable) {
        // So the wait outlasts the fault by half its length at most.
        let wait =
            error.isOverload
            ? nil : error.age.map { min(.milliseconds($0.milliseconds / 2), TimeSpan.seconds(10)).jittered }
        self.init(
            .storeUnavailable, error.isOverload ? "overload" : "outage", error.description,
            kind: error.isOverload ? .overload : .outage, retryAfter: wait)
    }

    /// For what reading a body or relaying a request throws, which passes through the layers of both peers.
    static func ofTransfer(_ error: any Error) -> Failure {
        switch error {
        case let failure as Failure: failure
        case let fault as HTTPFault: Failure(fault)
        case UpstreamError.timedOut: Failure(.upstreamTimeout, "upstream", "\(error)")
        case is UpstreamError: Failure(.upstreamUnavailable, "upstream", "\(error)")
        case is SocketError:
            Failure(.requestMalformed, "client_gone", "the client went away: \(error)", kind: .brokenRequest)
        default: .unexpected(error)
        }
    }

    /// Clients can use up descriptors, so a call that fails for want of one says nothing about the vendor.
    package static func unanswered(_ error: SocketError, _ reason: String, by vendor: String) -> Failure {
        guard !error.isExhaustion else { return Failure(.overloaded, "descriptors", "cannot call \(vendor): \(error)") }
        return .vendorOutage(reason, "\(vendor) did not answer: \(error)")
    }

    package static func unexpected(_ error: any Error) -> Failure { Failure(.internalError, "internal", "\(error)") }
}

/// Runs calls to the store, with its error as a failure.
package func fromStore<Value>(_ calls: () async throws -> Value) async throws(Failure) -> Value {
    do { return try await calls() } catch {
        throw (error as? StoreUnavailable).map(Failure.init) ?? .unexpected(error)
    }
}
