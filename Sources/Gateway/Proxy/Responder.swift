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
        await context.exchange.send(replies.finish(response, context, &record))
    }

    func refuse(with failure: Failure, _ context: RequestContext, _ record: inout RequestRecord) async {
        await context.exchange.send(refusal(with: failure, context, &record))
    }

    func refusal(with failure: Failure, _ context: RequestContext, _ record: inout RequestRecord) -> Response {
        record.outcome = .refused
        record.failure = failure
        return replies.finish(response(for: failure, context), context, &record)
    }
}

/// Finishes the responses that the gateway makes itself.
package final class ReplyWriter {
    /// The `Date` header, which changes once a second.
    private var date: (second: Int, text: String) = (0, "")

    package init() {}

    func finish(_ response: consuming Response, _ context: RequestContext, _ record: inout RequestRecord) -> Response {
        record.status = response.status
        let isOwnAnswer = record.endpoint != nil || record.outcome == .refused
        let cors = record.route?.requirements.cors ?? (isOwnAnswer ? context.snapshot.webCORS : nil)
        cors?.decorate(&response.headers, for: context.request)
        if date.second != context.now.seconds { date = (context.now.seconds, context.now.httpDate) }
        response.headers.add("Date", date.text)
        return response
    }
}
