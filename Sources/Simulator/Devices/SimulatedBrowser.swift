import Primitives

/// A page with a key of its own and a Turnstile widget. Its client has to send the page's `Origin`.
package final class SimulatedBrowser: SimulatedDevice {
    package static let origin: String = "https://shop.example.com"

    package let sessionKey: PrivateKey
    package var defect: Defect?
    /// Where the widget runs.
    package var hostname: String = "shop.example.com"
    package var evidenceMember: String? { "captcha_token" }
    private let turnstile: MockTurnstile

    package init(_ simulation: Simulation, clock: @escaping WallClock = { .now }) throws {
        sessionKey = try PrivateKey(generating: .p256)
        turnstile = MockTurnstile(simulation, clock: clock)
    }

    package func enrolment(challenge: String) throws -> JSON {
        .of(["platform": "web", "captcha_token": try evidence(over: "enroll.\(challenge).\(thumbprint)".bytes)])
    }

    package func evidence(over binding: Bytes) throws -> String {
        let token = turnstile.token(
            hostname: defect == .wrongApp ? hostname + ".example.net" : hostname,
            customData: hash(of: binding).base64URL)
        return defect == .badSignature ? token + "A" : token
    }
}

extension HTTPClient {
    /// This client as a page at `origin` would use it.
    package func onPage(at origin: String = SimulatedBrowser.origin) -> HTTPClient {
        HTTPClient(url) { request, _ in try await self.send(request.with("Origin", origin)) }
    }
}
