import AppAttest
import HTTP
import KeyAttestation
import Net
import PlayIntegrity
import Store

/// A request that does not pass. The client learns the code; the reason and detail are for the operator.
package struct Refusal: Error, Sendable {
    package let code: RefusalCode
    /// One of a fixed set of words, so that it can label a metric.
    package let reason: String
    /// What was expected and what was seen.
    package let detail: String
    var retryAfter: TimeSpan?
    /// A store or vendor is down, through nothing that a client did.
    var isOutage: Bool = false

    init(_ code: RefusalCode, _ reason: String, _ detail: String, retryAfter: TimeSpan? = nil) {
        self.code = code
        self.reason = reason
        self.detail = detail
        self.retryAfter = retryAfter
        if retryAfter == nil, code.answer.status == 503 { self.retryAfter = TimeSpan.seconds(5).jittered }
    }

    static func vendorDown(_ reason: String, _ detail: String) -> Refusal {
        var refusal = Refusal(.vendorUnavailable, reason, detail)
        refusal.isOutage = true
        return refusal
    }

    /// Every error of every layer becomes its refusal here.
    package init(_ error: any Error) {
        switch error {
        case let refusal as Refusal: self = refusal
        case let failure as StoreUnavailable:
            self.init(.storeUnavailable, failure.isOverload ? "overload" : "outage", failure.description)
            isOutage = !failure.isOverload
        case let rejection as AppAttestRejection: self.init(rejection.code, rejection.reason, rejection.description)
        case let rejection as PlayIntegrityRejection: self.init(rejection.code, rejection.reason, rejection.description)
        case let rejection as KeyAttestationRejection:
            self.init(rejection.code, rejection.reason, rejection.description)
        case let fault as HTTPFault: self.init(fault.code, "http", fault.description)
        case UpstreamError.timedOut: self.init(.upstreamTimeout, "upstream", "\(error)")
        case is UpstreamError: self.init(.upstreamUnavailable, "upstream", "\(error)")
        case is SocketError: self.init(.requestMalformed, "client_gone", "the client went away: \(error)")
        default: self.init(.internalError, "internal", "\(error)")
        }
    }

    /// The request itself cannot be carried, so not even observe mode lets it through.
    var isBrokenRequest: Bool { reason == "client_gone" || reason == "http" && code != .bodyTooLarge }

    func problem(requestID: String) -> Bytes {
        let answer = code.answer
        var body = Bytes()
        body.reserveCapacity(192)
        body.add("{\"code\":\"")
        body.add(text: code.rawValue)
        body.add("\",\"action\":\"")
        body.add(text: answer.action)
        body.add("\",\"title\":\"")
        body.add(text: answer.title)
        body.add("\",\"status\":")
        body.add(decimal: answer.status)
        body.add(",\"request_id\":\"")
        body.add(text: requestID)
        body.add("\"}")
        return body
    }

    func response(requestID: String, asGRPC: Bool = false) -> Response {
        var response =
            asGRPC
            ? Response(type: "application/grpc", body: [])
            : Response(
                status: code.answer.status, type: "application/problem+json", body: problem(requestID: requestID))
        if asGRPC {
            let statuses = [400: 3, 403: 7, 404: 12, 405: 12, 408: 4, 413: 8, 429: 8, 431: 8, 502: 14, 503: 14, 504: 4]
            response.headers.add("grpc-status", String(statuses[code.answer.status] ?? 13))
            response.headers.add("grpc-message", code.rawValue)
        }
        response.headers.add("X-Attest-Error", code.rawValue)
        response.headers.add("X-Attest-Action", code.answer.action)
        response.headers.add("X-Request-Id", requestID)
        response.headers.add("Cache-Control", "no-store")
        if let retryAfter { response.headers.add("Retry-After", String(max(1, retryAfter.seconds))) }
        return response
    }
}

extension AppAttestRejection {
    var code: RefusalCode {
        switch self {
        case .nonceMismatch: .bindingMismatch
        case .wrongApp: .appMismatch
        case .counterNotIncreasing: .counterStale
        case .malformed, .untrustedChain, .keyMismatch, .counterNotZero, .unknownEnvironment, .badSignature,
            .receiptInvalid, .receiptMismatch, .receiptStale:
            .evidenceInvalid
        }
    }
}

extension PlayIntegrityRejection {
    var code: RefusalCode {
        switch self {
        case .bindingMismatch: .bindingMismatch
        case .wrongPackage, .wrongCertificate: .appMismatch
        case .malformed, .undecryptable, .badSignature, .stale: .evidenceInvalid
        }
    }
}

extension KeyAttestationRejection {
    var code: RefusalCode {
        switch self {
        case .challengeMismatch: .bindingMismatch
        case .wrongPackage, .wrongCertificate: .appMismatch
        case .unidentifiedApp: .appUnidentified
        case .unreadable, .malformed, .incompleteChain, .unknownRoot, .badSignature, .extensionNotOnlyInLeaf,
            .issuerNameMismatch, .notYetValid, .expired, .revoked, .notHardwareBacked:
            .evidenceInvalid
        }
    }
}

extension HTTPFault {
    fileprivate var code: RefusalCode {
        switch self {
        case .malformed: .requestMalformed
        case .headTooLarge: .headersTooLarge
        case .bodyTooLarge: .bodyTooLarge
        case .tooSlow: .requestTimeout
        case .overloaded: .overloaded
        }
    }
}
