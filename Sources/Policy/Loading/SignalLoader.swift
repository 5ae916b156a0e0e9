import Primitives

extension SignalSettings {
    init(_ value: Value) {
        self.init()
        guard value.isMap else {
            if value.flag == false { enabled = [] }
            return
        }
        value.section { section in
            for signal in Signal.allCases {
                guard let setting = section[signal.rawValue] else { continue }
                if let isOn = setting.text.flatMap(Value.flag) {
                    if !isOn { enabled.remove(SignalSet(signal)) }
                    continue
                }
                switch signal {
                case .sharedKey: sharedKey = setting.threshold(atMost: 1000) ?? sharedKey
                case .manyNetworks: manyNetworks = setting.threshold(atMost: 1000) ?? manyNetworks
                // An install remembers 32 users.
                case .manyUsers: manyUsers = setting.threshold(atMost: 31) ?? manyUsers
                case .crowdedNetwork, .manyKeys, .reported: _ = setting.flag
                }
            }
        }
    }
}

extension SignalRules {
    private enum Action: String, CaseIterable {
        case forward, deny
        case stepUp = "step_up"
    }

    init(_ value: Value) {
        self.init()
        guard value.isMap else {
            add(value.choice(), for: .all)
            return
        }
        value.section { section in
            for signal in Signal.allCases { add(section[signal.rawValue]?.choice(), for: SignalSet(signal)) }
        }
    }

    private mutating func add(_ action: Action?, for signals: SignalSet) {
        if action == .deny { denied.formUnion(signals) }
        if action == .stepUp { needingStepUp.formUnion(signals) }
    }
}

extension Value {
    fileprivate func threshold(atMost limit: Int) -> Rate? {
        guard let rate else { return nil }
        if rate.count <= limit, rate.period <= .hours(24) { return rate }
        report("`\(name)` counts up to \(limit), over 24h at most", fix: "write less, or `false` to turn it off")
        return nil
    }
}
