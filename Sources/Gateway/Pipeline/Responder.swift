import HTTP
import Policy
import Primitives

/// The last step of a request: the proxy's, or the answer to another proxy's question.
package protocol Responder: AnyObject {
    var replies: ReplyWriter { get }

    func complete(_ request: Authorized, _ context: RequestContext, _ record: inout RequestRecord)
        async throws(Failure)
    func response(for failure: Failure, _ context: RequestContext) -> Response
}

extension Responder {
    /// Sends an endpoint's answer.
    func send(_ response: Response, _ context: RequestContext, _ record: inout RequestRecord) async {
        record.outcome = response.status < 400 ? .answered : .refused
        await replies.send(response, context, &record)
    }

    func refuse(with failure: Failure, _ context: RequestContext, _ record: inout RequestRecord) async {
        record.outcome = .refused
        record.failure = failure
        await replies.send(response(for: failure, context), context, &record)
    }
}

/// Sends the responses that the gateway makes itself.
package final class ReplyWriter {
    /// The `Date` header, which changes once a second.
    private var date: (second: Int, text: String) = (0, "")

    package init() {}

    func send(_ response: consuming Response, _ context: RequestContext, _ record: inout RequestRecord) async {
        record.status = response.status
        record.route?.requirements.cors?.decorate(&response.headers, for: context.request)
        if date.second != context.now.seconds { date = (context.now.seconds, context.now.httpDate) }
        response.headers.add("Date", date.text)
        await context.exchange.send(response)
    }
}
