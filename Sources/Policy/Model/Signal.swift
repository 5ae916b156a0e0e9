import Primitives

/// A named reason to suspect an install whose evidence holds.
package enum Signal: String, CaseIterable, Sendable {
    case sharedKey = "shared_key"
    case crowdedNetwork = "crowded_network"
    case manyKeys = "many_keys"
    case manyNetworks = "many_networks"
    case manyUsers = "many_users"
    case reported

    /// How it is stored.
    package var number: UInt8 {
        switch self {
        case .sharedKey: 0
        case .crowdedNetwork: 1
        case .manyKeys: 2
        case .manyNetworks: 3
        case .manyUsers: 4
        case .reported: 5
        }
    }

    /// How long it outlasts its cause.
    package static let lifetime: TimeSpan = .hours(24)
}

package struct SignalSet: OptionSet, Sendable, CustomStringConvertible {
    package let rawValue: UInt8

    package init(rawValue: UInt8) { self.rawValue = rawValue }
    package init(_ signal: Signal) { rawValue = 1 << signal.number }
    package init(of signals: some Sequence<Signal>) { self.init(signals.map { SignalSet($0) }) }

    package static let all: SignalSet = SignalSet(of: Signal.allCases)

    package func has(_ signal: Signal) -> Bool { contains(SignalSet(signal)) }
    package var signals: [Signal] { Signal.allCases.filter(has) }
    package var names: [String] { signals.map(\.rawValue) }
    package var description: String { names.joined(separator: ", ") }
}

/// Which signals are raised, and past what counts.
package struct SignalSettings: Sendable {
    package var enabled: SignalSet = .all
    /// Installs of one remotely provisioned key.
    package var sharedKey: Rate = Rate(count: 20, period: .hours(24))
    package var manyNetworks: Rate = Rate(count: 8, period: .minutes(10))
    package var manyUsers: Rate = Rate(count: 5, period: .hours(24))

    package init() {}
}

/// What a route does about signals. It forwards on any other.
package struct SignalRules: Equatable, Sendable {
    package var denied: SignalSet = []
    package var needingStepUp: SignalSet = []

    package var all: SignalSet { denied.union(needingStepUp) }

    /// Whether these stop all that `other` does.
    func cover(_ other: SignalRules) -> Bool { denied.isSuperset(of: other.denied) && all.isSuperset(of: other.all) }
}
