import HTTP
import Policy
import Primitives

/// Answers another proxy's question with 200 and the identity headers, or with a refusal in its dialect.
package final class ForwardAuthResponder: Responder {
    package let replies: ReplyWriter = ReplyWriter()
    private let identity: IdentityHeaders = IdentityHeaders()
    private let dialect: Policy.ForwardAuth.Dialect

    /// Nil unless the facts are sent.
    private let classifier: Classifier?

    package init(_ settings: Policy.ForwardAuth, classifier: Classifier) {
        dialect = settings.dialect
        self.classifier = settings.sendsFacts ? classifier : nil
    }

    package func complete(_ request: Authorized, _ context: RequestContext, _ record: inout RequestRecord)
        async throws(Failure)
    {
        var response = Response(status: 200)
        identity.add(of: request, to: &response.headers)
        response.headers.add("X-Attest-Request-Id", context.id)
        if let facts = await classifier?.facts(of: request, at: context.now, &record) {
            response.headers.add("X-Attest-Facts", facts.json.serializedAsASCII)
        }
        // The proxy overwrites only the headers that it is given, so a client's own copy of any other would survive.
        for name in IdentityHeaders.names + IdentityHeaders.optionalNames where response.headers[name] == nil {
            response.headers.add(name, "")
        }
        await context.exchange.send(replies.finish(response, context, &record))
    }

    package func response(for failure: Failure, _ context: RequestContext) -> Response {
        var response = failure.response(requestID: context.id)
        if dialect == .nginx {
            // nginx drops the body and turns every other status into 500; its configuration puts both back.
            response.headers.add("X-Attest-Refusal-Status", String(response.status))
            response.headers.add("X-Attest-Problem", bytes: response.body[...])
            response.status = 403
            response.body = []
        }
        // Envoy takes a 5xx for a failure of the service, which it can be told to let through.
        if dialect == .envoy, response.status >= 500 { response.status = 403 }
        return response
    }
}
