import HTTP
import Net
import Primitives

/// Abuse that brings genuine evidence. Each attempt names its address in `X-Forwarded-For`.
package struct Attack: Sendable {
    package enum Kind: String, CaseIterable, Sendable {
        /// One phone's remotely provisioned key enrols an install for each attempt.
        case remoteKey = "remote-key"
        /// A factory's key does.
        case leakedKey = "leaked-key"
        /// A new phone for each attempt, all on one network.
        case crowdedNetwork = "crowded-network"
        /// Each install signs for customers on many networks.
        case hiredSigner = "hired-signer"
        /// Each install signs in as many users.
        case manyUsers = "many-users"
        /// One account's password, with a new install for each try.
        case guessing

        package var defaultPath: String { self == .guessing ? "/login" : "/signup" }
        package var enrolsForEachAttempt: Bool { self != .hiredSigner && self != .manyUsers }

        /// What a gateway must have to stop it.
        package var needs: String {
            let (route, proxy) = ("`on_signal` on an enforced route", "this machine in `trusted_proxies`")
            return switch self {
            case .remoteKey: "\(route), and over 20 attempts"
            case .leakedKey: "\(route), and two days of other enrolments"
            case .crowdedNetwork: "\(route), \(proxy), and two days of other enrolments"
            case .hiredSigner: "\(route), \(proxy), and over 8 attempts by an install"
            case .manyUsers: "\(route), the sample API, and over 5 attempts by an install"
            case .guessing: "a `rate_limit` by `body.username` on an enforced route"
            }
        }
    }

    package enum Result: Sendable { case reachedAPI, stopped, failed }

    private static let stoppingCodes: Set<String> = ["abuse_suspected", "step_up_required", "blocked", "rate_limited"]

    package let kind: Kind
    /// What its installs share, where that is a key.
    package let key: Issuer
    private let simulation: Simulation
    private let clock: WallClock
    /// Keeps one run's networks and users apart from another's.
    private let run: Int = .random(in: 0..<0x10000)

    package init(_ kind: Kind, in simulation: Simulation, clock: @escaping WallClock = { .now }) throws {
        self.kind = kind
        self.simulation = simulation
        self.clock = clock
        key = try kind == .leakedKey ? simulation.factoryKey() : simulation.remoteKey(until: clock() + .days(14))
    }

    /// Its `number`th install, not enrolled yet.
    package func install(_ number: Int, through client: HTTPClient, origin: String? = nil) throws -> SimulatedApp {
        let phone = try SimulatedAndroid(simulation, clock: clock)
        // So that the decode budget is not what stops it.
        phone.tokens = .classic
        phone.isRemotelyProvisioned = kind != .leakedKey
        if kind == .remoteKey || kind == .leakedKey { phone.attestationKey = key }
        (phone.manufacturer, phone.model) = ("Google", "Pixel 7")
        let from = address(kind == .crowdedNetwork ? 0 : number + 1)
        return SimulatedApp(phone, client.forwarding(for: from), origin: origin)
    }

    /// In the range that is set aside for documentation, where each of 65,536 is a network of its own.
    private func address(_ number: Int) -> String { "2001:db8:\(String((run + number) % 0x10000, radix: 16))::1" }

    /// Enrols `app` first, unless it has a token.
    package func attempt(_ number: Int, as app: SimulatedApp, request: Request) async throws -> (
        outcome: String, result: Result
    ) {
        do { if app.token.isEmpty { try await app.enroll() } } catch let refused as SimulatedApp.Refused {
            return ("\(refused) at enrolment", Self.stoppingCodes.contains(refused.description) ? .stopped : .failed)
        }
        var request = request
        if kind == .guessing {
            request.body = JSON.of(["username": "victim-\(run)", "password": "guess-\(number)"]).encoded
            request = request.with("Content-Type", "application/json").with("X-Sample-Status", "401")
        } else if kind == .hiredSigner {
            request = request.with("X-Forwarded-For", address(0x8000 + number))
        } else {
            request = request.with("X-Sample-User", "fake-\(run)-\(number)")
        }
        let response = try await app.call(request)
        guard response.headers["x-attest-error"] != nil else { return (response.outcome, .reachedAPI) }
        return (response.outcome, Self.stoppingCodes.contains(response.outcome) ? .stopped : .failed)
    }
}

extension HTTPClient {
    /// As a load balancer would send for a client at that address, unless a request names its own.
    package func forwarding(for address: String) -> HTTPClient {
        HTTPClient(url) { request, timeout in
            let isNamed = request.head.headers["x-forwarded-for"] != nil
            return try await self.send(isNamed ? request : request.with("X-Forwarded-For", address), timeout: timeout)
        }
    }
}
