import TestSupport

extension Fleet {
    private struct Form {
        let name: String
        let start: TimeSpan
        let length: TimeSpan
    }

    /// The launch day's morning is as any other. Attacks of one form overlap.
    private static let forms = [
        Form(name: "burst", start: .days(3) + .hours(1), length: .minutes(4)),
        Form(name: "spread", start: .days(3) + .hours(5), length: .hours(2)),
        Form(name: "burst at launch", start: launch + .minutes(80), length: .minutes(4)),
        Form(name: "spread at launch", start: launch + .hours(5), length: .hours(1)),
    ]

    private var attackSize: Int { shape.isBrief ? 220 : 300 }

    mutating func addAttacks() {
        // One of the two most popular keys leaks first. A rarer one hides among the crowds of the launch.
        let leaked = [
            number(in: 0..<2), max(2, shape.factoryKeys / 50), max(4, shape.factoryKeys / 25),
            max(6, shape.factoryKeys / 10),
        ]
        let turn = number(in: 0..<4)
        for (place, form) in Self.forms.enumerated() {
            let isChosen = { [shape] (kind: Int) in !shape.isBrief || (kind + turn) % 4 == place }
            if isChosen(0), !shape.isBrief || shape.seed % 2 == 1 { addLeakedFactoryKey(leaked[place], form) }
            if isChosen(1) { addFarm(form) }
            if isChosen(2), !shape.isBrief || shape.seed % 2 == 0 { addLeakedRemoteKey(form) }
            if isChosen(3) { addSignerForHire(form) }
            if isChosen(0) { addAccountMill(form) }
            if isChosen(1) { addKeyMill(form) }
            if isChosen(2) { addCardTesters(form) }
        }
    }

    /// Gives its role, and when each of its `count` moves is made.
    private mutating func begin(
        _ name: String, _ signal: Signal, _ form: Form, count: Int, device: Device? = nil, network: Int? = nil
    ) -> (role: Role, times: [TimeSpan]) {
        let start = form.start + time(within: .minutes(20))
        attacks.append(
            Attack(
                name: "\(name), \(form.name)", signal: signal, start: start, length: form.length, device: device,
                network: network))
        let grain = shape.attacksComeInWaves && form.length > .minutes(5) ? 300_000 : 1
        let later = (1..<count).map { _ in start + .milliseconds(time(within: form.length).milliseconds / grain * grain)
        }
        return (.attacker(attacks.count - 1), [start] + later.sorted())
    }

    /// Each install comes through another residential proxy.
    private mutating func addLeakedFactoryKey(_ key: Int, _ form: Form) {
        let device = Device.factory(key: key)
        let (role, times) = begin("leaked factory key", .sharedKey, form, count: attackSize, device: device)
        for time in times { add(device, role, at: time, from: fresh()) }
        addBystanders(of: attacks[attacks.count - 1])
    }

    /// Real phones of many kinds behind one address, which honest people may have used.
    private mutating func addFarm(_ form: Form) {
        let network = chance(0.5) ? fresh() : 20 + attacks.count
        let (role, times) = begin("farm", .crowdedNetwork, form, count: attackSize, network: network)
        let hasIPhones = chance(0.3)
        let keys = Weighted(zipf: shape.factoryKeys)
        for time in times {
            let device = hasIPhones ? .iPhone : chance(0.3) ? remotePhone() : Device.factory(key: keys.draw(&random))
            add(device, role, at: time, from: network)
        }
        addBystanders(of: attacks[attacks.count - 1])
    }

    private mutating func addLeakedRemoteKey(_ form: Form) {
        let device = remotePhone()
        let (role, times) = begin("leaked remote key", .sharedKey, form, count: attackSize)
        for time in times { add(device, role, at: time, from: fresh()) }
    }

    /// One phone signs for clients all over the world.
    private mutating func addSignerForHire(_ form: Form) {
        let (role, times) = begin("signer for hire", .manyNetworks, form, count: attackSize)
        let phone = add(.iPhone, role, at: times[0], from: fresh())
        for time in times.dropFirst() { add(.call, by: phone, at: time, from: fresh()) }
    }

    private mutating func addAccountMill(_ form: Form) {
        let (role, times) = begin("account mill", .manyUsers, form, count: 100)
        let phone = add(remotePhone(), role, at: times[0], from: fresh(), first: nil)
        for time in times { add(.signIn(user: fresh()), by: phone, at: time) }
    }

    /// A device that draws keys from Google without end, and uses each for a few installs.
    private mutating func addKeyMill(_ form: Form) {
        let (role, times) = begin("key mill", .manyKeys, form, count: 30)
        let keys = (0..<3).map { _ in Device.remote(key: fresh(), certificatesIssued: 512) }
        for (count, time) in times.enumerated() { add(keys[count / 10], role, at: time, from: fresh()) }
    }

    /// The API sees through each phone's first payment.
    private mutating func addCardTesters(_ form: Form) {
        let (role, times) = begin("card testers", .reported, form, count: 100)
        for first in stride(from: 0, to: times.count, by: 25) {
            let phone = add(.iPhone, role, at: times[first], from: fresh(), first: .fraud)
            for time in times[first + 1..<first + 25] { add(.call, by: phone, at: time) }
        }
    }

    /// Honest installs that share the attack's key or network, and a flood of free enrolments beside it.
    private mutating func addBystanders(of attack: Attack) {
        func newcomer(_ name: String, at time: TimeSpan) {
            add(attack.device ?? remotePhone(), .honest(name), at: time, from: attack.network ?? number(in: Self.homes))
        }
        newcomer("earlier owner", at: attack.start - .hours(3))
        for _ in 0..<2 { newcomer("owner in the surge", at: attack.start + time(within: attack.length)) }
        for hours in [1, 4] { newcomer("later owner", at: attack.end + .hours(hours)) }
        let earlier = installs.indices.filter { number in
            let install = installs[number]
            guard install.role.isHonest, install.enrolledAt < attack.start else { return false }
            return install.device == attack.device || install.network == attack.network
        }
        for owner in earlier.suffix(5) { add(.call, by: owner, at: attack.end) }

        for count in 0..<max(40, shape.installs / 200) {
            let network = count % 2 == 0 ? Self.largestCarrier + 3 : attack.network ?? fresh()
            let at = attack.start + time(within: .minutes(1))
            add(count % 5 == 0 ? .browser : .debug, .noise, at: at, from: network, first: nil)
        }
    }
}
