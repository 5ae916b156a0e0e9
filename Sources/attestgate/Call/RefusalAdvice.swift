import HTTP
import Net
import Policy
import Primitives
import Simulator

/// What a developer with a debug credential can do about a refusal. The gateway's log alone has the detail.
extension Refusal {
    func explanation(for client: SigningClient) -> String {
        let known = RefusalCode(rawValue: code)
        let lookUp = requestID.map {
            "Its log says why, and if it has `admin`, so does `attestgate search \($0) --policy FILE`."
        }
        let lines = [
            "The gateway refused it with \(code)" + (known.map { ": \($0.answer.title)." } ?? "."),
            known.flatMap { Self.advice(on: $0, for: client) }, lookUp,
        ]
        return lines.compactMap { $0 }.joined(separator: "\n")
    }

    private static func advice(on code: RefusalCode, for client: SigningClient) -> String? {
        let anew = client.settings.keptAt.map { "delete \($0)" } ?? "restart the proxy"
        return switch code {
        case .evidenceInvalid:
            "The credential has expired, or is not under `debug` in this gateway's policy. `attestgate debug-credential` makes another."
        case .tierInsufficient:
            "The credential has the tier \(client.tier). Give its line in the policy the route's `tier`."
        case .stepUpRequired: "Pass the API's second factor first, or give the credential the route's `tier`."
        case .installRevoked:
            "Lift that with `attestgate installs unrevoke \(client.installID)`. For a new install, \(anew)."
        case .userBanned, .abuseSuspected, .blocked:
            "This concerns the install \(client.installID). For a new one, \(anew)."
        case .proofInvalid: "If the policy's `public_url` is not \(client.settings.origin), give it with --public-url."
        case .proofMissing, .bodyTooLarge:
            "A signed body must fit `limits.max_signed_body`, and \(SigningClient.maximumHeldBody >> 20) MiB. A route with `proof: dpop` takes any size."
        case .requestMismatch: "A header overrides the method, or a proxy on the way changes the target or the body."
        case .challengeInvalid: "URL may be a signing proxy, which takes plain curl."
        case .appNotAllowed: "List the credential under one of the route's `apps`."
        case .noRoute, .pathAmbiguous: "`attestgate explain METHOD PATH --policy FILE` says why."
        case .rateLimited, .overloaded, .storeUnavailable: "Try again after the reply's Retry-After."
        case .upstreamUnavailable, .upstreamTimeout: "Check the API itself, and its address under `upstreams`."
        default: nil
        }
    }
}

extension SigningClient {
    /// Why no whole reply came. It never repeats what a server said, which could be the credential.
    func explanation(of error: any Error) -> String {
        let origin = settings.gateway.origin
        if let refused = error as? SimulatedApp.Refused {
            return "\(origin) answers /attest/v1/ with \(refused.response.status), and not as attestgate does. "
                + "Give the gateway's address."
        }
        let isAboutTrust = settings.gateway.isSecure && "\(error)".contains("certificate")
        return "\(origin): \(error)" + (isAboutTrust ? ". For a private authority, give --cacert FILE." : "")
    }
}
