import Gateway
import Policy
import Primitives

/// What one of Google's token services answered.
package struct GoogleAccessToken {
    package let text: String
    /// In seconds.
    package let life: Int

    init(
        asking request: VendorRequest, using vendors: any VendorClient, at now: Timestamp, hiding secret: String? = nil,
        fix: String
    ) async throws(Failure) {
        let reply: VendorReply
        do { reply = try await vendors.send(request) } catch {
            throw .unanswered(error, "oauth", by: "Google's token service")
        }
        try self.init(reply, at: now, hiding: secret, fix: fix)
    }

    /// Reads OAuth's form of reply, and that of IAM's `generateAccessToken`. A refusal may quote the `secret` that
    /// was sent, which is then taken out.
    package init(_ reply: VendorReply, at now: Timestamp, hiding secret: String?, fix: String) throws(Failure) {
        let json = reply.json
        guard reply.status == 200, let token = json["access_token"].string ?? json["accessToken"].string,
            !token.isEmpty, token.utf8.allSatisfy({ $0 > 0x20 && $0 < 0x7f })
        else {
            let words = [json["error"], json["error_description"], json["error"]["status"], json["error"]["message"]]
            var said = words.compactMap(\.string).joined(separator: ": ")
            if let secret { said = said.replacing(secret, with: "(the token)") }
            throw .vendorOutage("oauth", "Google's token service answered \(reply.status) \(said.clipped()); \(fix)")
        }
        let untilExpiry = json["expireTime"].string.flatMap(Timestamp.init(rfc3339:)).map { ($0 - now).seconds }
        text = token
        life = min(max(json["expires_in"].looseInt ?? untilExpiry ?? 3600, 1), 86400)
    }
}
