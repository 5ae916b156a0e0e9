import HTTP
import Primitives

/// Cloudflare's Turnstile: a widget that passes every visitor, and the service that verifies its tokens.
package struct MockTurnstile: Sendable {
    package static let secret: String = "simulated-turnstile-secret"
    private static let tokenLifetime: TimeSpan = .seconds(300)

    /// The part of the widget's API that the web client uses.
    private static let script: String = """
        {
          const tokens = new URL("token", document.currentScript.src);
          window.turnstile = {
            render(container, options) {
              fetch(tokens + "?" + new URLSearchParams({ hostname: location.hostname, cdata: options.cData }))
                .then((response) => (response.ok ? response.text() : Promise.reject()))
                .then(options.callback, () => options["error-callback"]("300010"));
              return "widget";
            },
            remove() {},
          };
        }
        """

    private let key: Bytes
    private let clock: WallClock

    init(_ simulation: Simulation, clock: @escaping WallClock) {
        key = ("turnstile" + simulation.playSigningKey.pem).sha256
        self.clock = clock
    }

    func token(hostname: String, customData: String) -> String {
        let claims = JSON.of([
            "hostname": hostname, "cdata": customData, "issued": clock().seconds, "id": Bytes.random(12).base64URL,
        ])
        return signed(claims.encoded.base64URL)
    }

    private func signed(_ claims: String) -> String { claims + "." + claims.hmacSHA256(key: key).base64URL }

    /// Answers a page: with the script, or with a token for it.
    func answerWidget(_ request: RequestHead) -> Response {
        guard request.path.text.hasSuffix("/token") else {
            return Response(type: "text/javascript", body: Self.script.bytes)
        }
        let token = token(hostname: request.query("hostname") ?? "", customData: request.query("cdata") ?? "")
        var response = Response(type: "text/plain", body: token.bytes)
        response.headers.add("Access-Control-Allow-Origin", "*")
        return response
    }

    /// `spend` says whether this is the token's first use.
    func verify(_ body: Bytes, spend: (Bytes) -> Bool) -> Response {
        func refusal(_ code: String, status: Int = 200) -> Response {
            Response(status: status, json: .of(["success": false, "error-codes": JSON.array([code.json])]))
        }
        guard let request = try? JSON(parsing: body) else { return refusal("bad-request", status: 400) }
        guard request["secret"].string == Self.secret else { return refusal("invalid-input-secret", status: 400) }
        guard let token = request["response"].string, let encoded = token.cut(at: ".")?.before,
            token == signed(encoded),
            let claims = try? JSON(parsing: encoded.base64Decoded ?? [])
        else { return refusal("invalid-input-response") }
        let issued = Timestamp(seconds: claims["issued"].int ?? 0)
        guard clock() - issued < Self.tokenLifetime, spend(token.sha256) else { return refusal("timeout-or-duplicate") }
        return Response(
            json: .of([
                "success": true, "challenge_ts": issued.description, "hostname": claims["hostname"],
                "cdata": claims["cdata"], "error-codes": JSON.array([]),
            ]))
    }
}
