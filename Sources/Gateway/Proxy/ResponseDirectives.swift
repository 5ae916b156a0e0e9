import HTTP
import Net
import Policy
import Primitives
import Store

/// Acts on what an API tells the gateway in its response: `X-Attest-User`, `X-Attest-Step-Up` and `X-Attest-Report`.
package final class ResponseDirectives {
    private static let longestStepUp: TimeSpan = .days(30)
    /// How long a sign-in goes on trying a store that fails it.
    private static let patience: TimeSpan = .seconds(3)

    private let store: any Store
    private let retention: TimeSpan
    private let signIns: SignIns
    private let reports: UnavailableReports
    private let abuse: any AbuseWatch
    private let loop: EventLoop

    package init(
        store: any Store, retention: TimeSpan, signIns: SignIns, reports: UnavailableReports, abuse: any AbuseWatch,
        on loop: EventLoop
    ) {
        self.store = store
        self.retention = retention
        self.signIns = signIns
        self.reports = reports
        self.abuse = abuse
        self.loop = loop
    }

    /// Takes the directives out of `headers`. They are stored before the response goes on, so that the client's next
    /// request finds them. Gives the refusal that takes the response's place, if the judge withholds it.
    func apply(
        in headers: inout Headers, status: Int, to request: Authorized, _ context: RequestContext,
        _ record: inout RequestRecord
    ) async -> Failure? {
        let users = headers.values("x-attest-user")
        let seconds = headers["x-attest-step-up"]?.decimal
        if let label = headers.values("x-attest-report").first(where: { !$0.isEmpty }) {
            report(request.provedApp, as: label.text, context, &record)
        }
        headers.removeAll { $0.isUpstreamDirective }
        let isEnforced = Judge.withholdsReplies(
            after: request.decision, on: request.route, from: context.apparentClient, under: context.relaxation)
        var finding = Judge.ReplyFinding.clear
        if users.count == 1, (1...UserHistory.maximumIDSize).contains(users[0].count),
            let user = String(validating: users[0], as: UTF8.self)
        {
            context.user = user
            finding = await take(
                user, status: status, stepUp: seconds, isEnforced: isEnforced, request, context, &record)
            await noteReport(of: user, context, &record)
        } else {
            if !users.isEmpty || seconds != nil {
                record.note =
                    "expected one X-Attest-User of at most \(UserHistory.maximumIDSize) bytes from the upstream"
            }
            // A shared install was let through only to sign in. It may learn that this failed, and nothing else.
            if status < 400, let sanction = request.provedApp?.claims.sanction { finding = .sanctioned(sanction) }
        }
        guard isEnforced, let failure = Judge.refusal(ofReply: finding, after: request.decision, on: request.route)
        else { return nil }
        guard failure.code == .storeUnavailable, !context.request.isIdempotent else { return failure }
        // The API has run the request, and clients send one again that the store has refused.
        return Failure(.upstreamUnavailable, "store", "the reply's user could not be checked: \(failure.detail)")
    }

    private func report(
        _ app: AppPrincipal?, as label: String, _ context: RequestContext, _ record: inout RequestRecord
    ) {
        guard let app, app.isProvedByKey else {
            record.note = "X-Attest-Report is ignored, since the request did not show an install's key"
            return
        }
        abuse.report(app.claims.id, of: app.claims.app, as: label, at: context.now)
    }

    private func take(
        _ user: String, status: Int, stepUp seconds: Int?, isEnforced: Bool, _ request: Authorized,
        _ context: RequestContext,
        _ record: inout RequestRecord
    ) async -> Judge.ReplyFinding {
        var app = request.provedApp
        // A request that an outage let through is signed by its install all the same.
        if case .unconfirmed(let principal, _) = record.input?.authentication { app = principal.app }
        guard let app else {
            // Such a request passed without the store, so its reply does too.
            guard isEnforced, let sanction = try? await signIns.sanction(of: user) else { return .clear }
            return .sanctioned(sanction)
        }
        if seconds != nil, app.isSealed { record.note = "no step-up starts, since the request was sealed" }
        let mayStepUp = request.provedApp?.mayStartStepUp == true
        let signIn = SignIn(
            user: user, installID: app.claims.id, at: context.now, request: context.request.signInDigest,
            isEnforced: isEnforced,
            stepUp: mayStepUp ? seconds.map { .seconds(min($0, Self.longestStepUp.seconds)) } : nil,
            isProved: request.provedApp?.isProvedByKey == true, isSanctioned: app.claims.sanction != nil,
            values: (200..<300).contains(status) ? context.rates?.signInValues ?? [] : [])
        return await save(signIn, of: app.claims, on: context.install, request, &record)
    }

    private func save(
        _ signIn: SignIn, of claims: InstallClaims, on known: Install?, _ request: Authorized,
        _ record: inout RequestRecord
    ) async -> Judge.ReplyFinding {
        let isFamiliar = claims.sanction == nil && signIns.memory.isRecorded(signIn.user, on: claims.id)
        // The facts count users.
        if !isFamiliar { claims.factsReadAt = .distantPast }
        let deadline = loop.now + Self.patience
        var isRetry = false
        while true {
            do throws(Failure) {
                let sanction = try await fromStore { try await signIns.record(signIn, on: known, isRetry: isRetry) }
                return sanction.map(Judge.ReplyFinding.sanctioned) ?? .clear
            } catch {
                record.note = "the user could not be recorded yet: \(error)"
                // A ban of the install's own user has reached this replica, or its requests soon stop.
                guard !isFamiliar else { return .clear }
                let finding: Judge.ReplyFinding =
                    claims.sanction.map { $0.isShared ? .unknownOnSharedInstall(outage: error) : .sanctioned($0) }
                    ?? .unknown(outage: error)
                let isWithheld =
                    signIn.isEnforced
                    && Judge.refusal(ofReply: finding, after: request.decision, on: request.route) != nil
                guard isWithheld, loop.now < deadline else {
                    var late = signIn
                    late.isEnforced = isWithheld
                    signIns.memory.postpone(late)
                    return finding
                }
                isRetry = true
                await loop.sleep(.milliseconds(100))
            }
        }
    }

    private func noteReport(of user: String, _ context: RequestContext, _ record: inout RequestRecord) async {
        guard let reason = context.unavailability else { return }
        do {
            let history = try await UserHistory.modify(user, in: store, retention: retention, at: context.now) {
                $0.reports.append(.init(text: reason, first: context.now, last: context.now))
            }
            reports.noteReport(in: history, record, context)
        } catch { record.note = "the user could not be recorded: \(error)" }
    }
}
