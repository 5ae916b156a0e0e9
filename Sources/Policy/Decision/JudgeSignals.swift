extension Judge {
    /// Holds an install's signals against the route's `on_signal`. Gives the user whose step-up let it in, if one did.
    func checkSignals(of claims: InstallClaims, _ input: borrowing Input, on route: Route) throws(Stop) -> String? {
        let rules = route.requirements.onSignal
        let raised = claims.signals
        if let first = raised.intersection(rules.denied).signals.first {
            throw .refuse(Failure(.abuseSuspected, first.rawValue, "expected no such signal, saw \(raised)"))
        }
        guard let first = raised.intersection(rules.needingStepUp).signals.first else { return nil }
        if case .stepUpUser(let user?) = try require(.stepUp, in: input) { return user }
        throw .refuse(Failure(.stepUpRequired, first.rawValue, "expected a step-up after the signal \(raised)"))
    }
}
