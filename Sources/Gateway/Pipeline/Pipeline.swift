import HTTP
import Net
import Policy

/// The life of a request: admit, match, authorize, answer, record.
package final class Pipeline: HTTPHandler {
    private let contexts: ContextFactory
    private let admission: AdmissionControl
    private let router: Router
    private let authorizer: Authorizer
    private let responder: any Responder
    private let sinks: [any TelemetrySink]

    package init(
        contexts: ContextFactory, admission: AdmissionControl, router: Router, authorizer: Authorizer,
        responder: any Responder, sinks: [any TelemetrySink]
    ) {
        self.contexts = contexts
        self.admission = admission
        self.router = router
        self.authorizer = authorizer
        self.responder = responder
        self.sinks = sinks
    }

    package func handle(_ exchange: any Exchange) async { await start(contexts.context(for: exchange)) }

    package func reject(_ exchange: any Exchange, for fault: HTTPFault) async {
        await refuse(contexts.context(for: exchange), with: Failure(fault))
    }

    @inline(__always)
    func start(_ context: RequestContext) async {
        if context.trace == nil { await serve(context) } else { await serveTraced(context) }
    }

    /// Calls to vendors find the request's trace in their task.
    @inline(never)
    private func serveTraced(_ context: RequestContext) async {
        await Trace.$current.withValue(context.trace) { await serve(context) }
    }

    @inline(__always)
    private func serve(_ context: RequestContext) async {
        var record = RequestRecord()
        do throws(Failure) {
            if admission.isQueueing { try await admission.waitForTurn(context) }
            var permit = try admission.admit(context) { router.destination(of: context) }
            defer { admission.release(permit, of: context) }
            switch try router.match(context, &record) {
            case .local(let endpoint):
                await responder.send(try await endpoint.answer(context, &record), context, &record)
            case .routes(var match):
                admission.note(&permit, goesTo: match.route)
                if authorizer.readsBody(of: context, on: match),
                    let answer = try await authorizer.readBody(of: context, into: &match, &record)
                {
                    await responder.send(answer, context, &record)
                    break
                }
                let request = try await authorizer.authorize(context, on: match, &record)
                try await responder.complete(request, context, &record)
            }
        } catch {
            await context.rates?.settle(status: nil)
            // To the stages, a request that has been cut off looks like one whose client has gone.
            let isCutOff = context.isEvicted && error.kind == .brokenRequest
            await responder.refuse(with: isCutOff ? .evicted : error, context, &record)
        }
        context.releaseBody()
        report(record, of: context)
    }

    /// For a request that cannot even be read.
    func refuse(_ context: RequestContext, with failure: Failure) async {
        var record = RequestRecord()
        await responder.refuse(with: failure, context, &record)
        report(record, of: context)
    }

    private func report(_ record: borrowing RequestRecord, of context: RequestContext) {
        for sink in sinks { sink.take(record, of: context) }
    }
}

extension Pipeline: OverloadControl {
    package func waitToRead(_ byteCount: Int, since: Deadline) async -> Bool {
        await admission.waitToRead(byteCount, since: since)
    }

    package func mayReadAtOnce(_ byteCount: Int) -> Bool { admission.mayReadAtOnce(byteCount) }

    package func refusal(of exchange: any Exchange, isLate: Bool) -> Response? {
        isShedding ? refusal(of: contexts.context(for: exchange), isLate: isLate) : nil
    }

    var isShedding: Bool { admission.isShedding }

    func refusal(of context: RequestContext, isLate: Bool) -> Response? {
        guard let failure = admission.refusalOnArrival(of: context, isLate: isLate) else { return nil }
        var record = RequestRecord()
        let response = responder.refusal(with: failure, context, &record)
        report(record, of: context)
        return response
    }
}
