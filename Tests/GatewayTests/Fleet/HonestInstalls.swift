import TestSupport

extension Fleet {
    /// People who share their hours and their networks.
    private struct Crowd {
        let name: String
        let share: Double
        let networks: Range<Int>
        var day = Fleet.waking
        var hoursAhead = 0
        /// Other makers sell there, so other keys are popular.
        var firstKey = 0
    }

    /// How busy each hour of the local day is.
    private static let waking: [Double] = [
        3, 2, 1, 1, 1, 2, 4, 7, 9, 10, 10, 11, 12, 11, 10, 10, 11, 12, 14, 15, 15, 13, 9, 5,
    ]
    private static let lectures: [Double] = (0..<24).map { (9..<17).contains($0) ? 1 : 0 }

    static let largestCarrier = 0
    static let homes = 1000..<60000
    static let launch = TimeSpan.days(3) + .hours(9)

    private static let crowds = [
        Crowd(name: "carrier", share: 0.18, networks: largestCarrier..<4),
        Crowd(name: "carrier", share: 0.17, networks: 10..<70),
        Crowd(name: "carrier abroad", share: 0.07, networks: 100..<102, hoursAhead: 8, firstKey: 5),
        Crowd(name: "carrier abroad", share: 0.05, networks: 110..<120, hoursAhead: -6, firstKey: 3),
        Crowd(name: "campus", share: 0.03, networks: 201..<202, day: lectures),
        Crowd(name: "home", share: 0.5, networks: homes),
    ]

    /// The launch brings twelve times the usual at first, and six times after three hours.
    private func hours(of crowd: Crowd) -> Weighted {
        Weighted(
            (0..<96).map { hour in
                if shape.comesInBursts { return hour % 24 != 10 ? 0 : hour < 72 ? 1 : 5 }
                let sinceLaunch = TimeSpan.hours(hour) - Self.launch
                let factor: Double = sinceLaunch < .zero ? 1 : sinceLaunch < .hours(3) ? 12 : 6
                return factor * crowd.day[(hour + 24 + crowd.hoursAhead) % 24]
            })
    }

    mutating func addHonestInstalls() {
        let keys = Weighted(zipf: shape.factoryKeys)
        for crowd in Self.crowds {
            let (hours, networks) = (self.hours(of: crowd), Weighted(zipf: crowd.networks.count))
            for _ in 0..<Int(crowd.share * Double(shape.installs)) {
                let hour = TimeSpan.hours(hours.draw(&random))
                let at = hour + time(within: .minutes(shape.comesInBursts ? 10 : 60))
                let network =
                    crowd.networks == Self.homes && chance(0.8)
                    ? number(in: Self.homes) : crowd.networks.lowerBound + networks.draw(&random)
                let key = (crowd.firstKey + keys.draw(&random)) % shape.factoryKeys
                let device = chance(0.35) ? .iPhone : chance(0.3) ? remotePhone() : Device.factory(key: key)
                add(device, .honest(crowd.name), at: at, from: network)
            }
        }
        for round in 0..<max(3, shape.installs / 500) {
            addClearedPhone(round % 3 == 2 ? .factory(key: keys.draw(&random)) : remotePhone())
            addCommuter()
            addFamilyTablet()
        }
    }

    /// The counts are those of real phones.
    mutating func remotePhone() -> Device {
        .remote(key: fresh(), certificatesIssued: [8, 8, 8, 32, 64, 128][number(in: 0..<6)])
    }

    private mutating func addClearedPhone(_ device: Device) {
        let (start, home) = (time(within: .hours(90)), number(in: Self.homes))
        let pause = TimeSpan.seconds(30) + time(within: .minutes(20))
        for count in 0...5 {
            add(device, .honest("cleared phone"), at: start + .milliseconds(count * pause.milliseconds), from: home)
        }
    }

    /// Home, a carrier's pool and the train, over IPv4 and IPv6, in ten minutes.
    private mutating func addCommuter() {
        let (start, home) = (time(within: .hours(90)), number(in: Self.homes))
        let networks = [home, fresh(), 0, 1, 2, fresh(), fresh()]
        let phone = add(.iPhone, .honest("commuter"), at: start, from: home)
        for call in 1...14 { add(.call, by: phone, at: start + .seconds(40 * call), from: networks[call % 7]) }
    }

    private mutating func addFamilyTablet() {
        let start = time(within: .hours(84))
        let family = (0..<number(in: 3..<6)).map { _ in fresh() }
        let tablet = add(.factory(key: 0), .honest("family tablet"), at: start, from: number(in: Self.homes))
        for turn in 1...10 {
            add(.signIn(user: family[turn % family.count]), by: tablet, at: start + .minutes(50 * turn))
        }
    }
}
