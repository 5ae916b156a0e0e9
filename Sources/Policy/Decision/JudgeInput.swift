import Primitives

extension Judge {
    /// Something that the judge needs and cannot know. It is asked only when the decision hangs on it.
    package enum Query: Equatable {
        /// The user whose second factor still counts on the install.
        case stepUp
        /// Whether this is the request by which users sign in on the install. It takes one of a few tries.
        case signIn
        /// The facts behind the install's tier, to say why it falls short.
        case facts
        /// Takes from all of these rates, or from none.
        case rateLimit([RateCharge])
        /// Takes one use from the request's grant.
        case grantUse
        case clientAddress
        /// Whether another method than the request's own is named outside what its credentials cover.
        case methodOverride(outside: Coverage)
    }

    /// How much of a request its credentials cover, least first. None covers a header that names a method.
    package enum Coverage: Comparable { case method, target, body }

    package enum Answer {
        case stepUpUser(String?)
        case facts(Facts)
        case charged
        /// Nothing was taken, since these have too little left. Each says how long until it has enough.
        case exceeded([(charge: RateCharge, wait: TimeSpan)])
        case address(IPAddress)
        case flag(Bool)
        case failed(Failure)
    }

    /// All that a decision rests on, besides the policy.
    package struct Input {
        package let authentication: Authentication
        package let now: Timestamp
        package var relaxation: Relaxation?
        private var answers: [(query: Query, answer: Answer)] = []

        package init(_ authentication: Authentication, at now: Timestamp) {
            self.authentication = authentication
            self.now = now
        }

        package func answer(to query: Query) -> Answer? { answers.first { $0.query == query }?.answer }

        package mutating func add(_ answer: Answer, to query: Query) { answers.append((query, answer)) }
    }

    package enum Step {
        case ask(Query)
        case decided(Decision)
    }
}

/// What a policy does with a request.
package enum Decision {
    case allowPublic
    case allow(Principal, stepUpUser: String?)
    /// Let through by observe mode or by the route's outage rule.
    case allowUnverified(Failure)
    case deny(Failure)

    package var isDenial: Bool { if case .deny = self { true } else { false } }

    package var failure: Failure? {
        switch self {
        case .allowPublic, .allow: nil
        case .allowUnverified(let failure), .deny(let failure): failure
        }
    }
}
