import TestSupport

/// Four days of an app's installs and of attacks on it, as a list of steps. The last day is a launch.
/// It is drawn from how fleets behave, and knows nothing of the signals' thresholds.
struct Fleet {
    struct Shape {
        /// The honest ones, roughly.
        var installs: Int
        var seed: UInt64
        var factoryKeys: Int
        /// Honest installs come in ten minutes of each day, so that nobody enrols beside the attacks.
        var comesInBursts = false
        /// Slow attacks come all at once every five minutes.
        var attacksComeInWaves = false
        /// A small fleet has only one attack for each signal. The seed chooses its kind and its form.
        var isBrief: Bool { installs < 1000 }

        init(installs: Int, seed: UInt64) {
            (self.installs, self.seed) = (installs, seed)
            factoryKeys = max(8, installs / 200)
        }
    }

    enum Device: Hashable {
        case iPhone, browser, debug
        case factory(key: Int)
        case remote(key: Int, certificatesIssued: UInt16)
    }

    enum Role: Equatable {
        case honest(String)
        /// Its place in `attacks`.
        case attacker(Int)
        /// An enrolment that costs nothing, made to hide an attack or to frame a carrier.
        case noise

        var isHonest: Bool { if case .honest = self { true } else { false } }
        var isAttacker: Bool { if case .attacker = self { true } else { false } }
    }

    struct Install {
        let device: Device
        let role: Role
        let enrolledAt: TimeSpan
        let network: Int
    }

    enum Action: Equatable {
        case enrol, call
        case signIn(user: Int)
        /// A call that the API answers with a report.
        case fraud
    }

    struct Step {
        /// From the first day's midnight.
        let at: TimeSpan
        let install: Int
        let action: Action
        let network: Int
    }

    struct Attack {
        let name: String
        let signal: Signal
        let start: TimeSpan
        let length: TimeSpan
        /// What its installs share with honest ones.
        var device: Device?
        var network: Int?

        var end: TimeSpan { start + length }
        var isBurst: Bool { length <= .minutes(5) }

        /// Nothing tells such an install from the attack's own, nor the surge's ends to the second.
        func covers(_ install: Install) -> Bool {
            (install.device == device || install.network == network)
                && (start - .minutes(1)...end + .minutes(1)).contains(install.enrolledAt)
        }
    }

    let shape: Shape
    private(set) var installs: [Install] = []
    private(set) var steps: [Step] = []
    var attacks: [Attack] = []
    var random: Seeded
    private var lastNumber = 100_000

    init(_ shape: Shape) {
        self.shape = shape
        random = Seeded(shape.seed)
        addHonestInstalls()
        addAttacks()
        steps.sort { $0.at < $1.at }
    }

    /// A third of the networks are IPv6.
    static func address(in network: Int, host: Int) -> String {
        network % 3 == 2
            ? "2a00:\(String(network >> 16, radix: 16)):\(String(network & 0xffff, radix: 16)):\(host % 9999)::1"
            : "\(11 + network >> 16).\(network >> 8 & 255).\(network & 255).\(1 + host % 250)"
    }

    /// A network, key or user that has not been seen before.
    mutating func fresh() -> Int {
        lastNumber += 1
        return lastNumber
    }

    /// It enrols, and makes its first request at once.
    @discardableResult
    mutating func add(_ device: Device, _ role: Role, at time: TimeSpan, from network: Int, first: Action? = .call)
        -> Int
    {
        let install = installs.count
        installs.append(Install(device: device, role: role, enrolledAt: time, network: network))
        add(.enrol, by: install, at: time)
        if let first { add(first, by: install, at: time) }
        return install
    }

    mutating func add(_ action: Action, by install: Int, at time: TimeSpan, from network: Int? = nil) {
        steps.append(Step(at: time, install: install, action: action, network: network ?? installs[install].network))
    }

    mutating func chance(_ share: Double) -> Bool { Double.random(in: 0..<1, using: &random) < share }
    mutating func number(in range: Range<Int>) -> Int { .random(in: range, using: &random) }
    mutating func time(within span: TimeSpan) -> TimeSpan { .milliseconds(number(in: 0..<span.milliseconds)) }
}

/// Draws places in a list of weights.
struct Weighted {
    private var sums: [Double] = []

    init(_ weights: [Double]) { for weight in weights { sums.append((sums.last ?? 0) + weight) } }
    init(zipf count: Int) { self.init((1...count).map { 1 / Double($0) }) }

    func draw(_ random: inout Seeded) -> Int {
        let point = Double.random(in: 0..<sums[sums.count - 1], using: &random)
        var (low, high) = (0, sums.count - 1)
        while low < high {
            let middle = (low + high) / 2
            if sums[middle] <= point { low = middle + 1 } else { high = middle }
        }
        return low
    }
}

extension TimeSpan {
    static func - (left: TimeSpan, right: TimeSpan) -> TimeSpan {
        .milliseconds(left.milliseconds - right.milliseconds)
    }
}
