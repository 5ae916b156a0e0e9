import Primitives

extension Judge {
    /// Something that the judge needs and cannot know. It is asked only when the decision hangs on it.
    package enum Query: Equatable {
        /// The user whose second factor still counts on the install.
        case stepUp
        /// The facts behind the install's tier, to say why it falls short.
        case facts
        /// Takes one request from a rate.
        case rateLimit(RateScope, Rate)
        /// Takes one use from the request's grant.
        case grantUse
        case clientAddress
        /// Whether a header names another method than the request's own.
        case methodOverride
    }

    /// Which requests share a rate.
    package enum RateScope: Equatable {
        /// One install's on the route of this name. A GraphQL request is charged for each run of a rule's fields.
        case route(String, run: Int)
        /// Those of all the installs that have the same latest user, on the route of this name.
        case user(route: String)
        /// All of one caller's, on every route.
        case caller(String)
    }

    package enum Answer {
        case stepUpUser(String?)
        case facts(Facts)
        case charged
        case address(IPAddress)
        case flag(Bool)
        case failed(Failure)
    }

    /// All that a decision rests on, besides the policy.
    package struct Input {
        package let authentication: Authentication
        package let now: Timestamp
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

    package var failure: Failure? {
        switch self {
        case .allowPublic, .allow: nil
        case .allowUnverified(let failure), .deny(let failure): failure
        }
    }
}
