import TestSupport
import Testing

struct DeviceMarkTests {
    enum Kind: CaseIterable {
        case apple, android

        var service: MockVendors.Service { self == .apple ? .deviceCheck : .recall }
        var bits: (mark: String, other: String) { self == .apple ? ("bit0", "bit1") : ("bitSecond", "bitFirst") }

        /// A new install on the device of that name.
        func install(on device: String?, _ fixture: GatewayFixture) throws -> SimulatedApp {
            self == .apple
                ? try fixture.iPhone { $0.deviceName = device } : try fixture.android { $0.deviceName = device }
        }
    }

    private func withMarks(store: StoreKind = .sqlite, test: (GatewayFixture) async throws -> Void) async throws {
        try await withPipeline(
            {
                $0.store = store
                $0.apple = [Simulation.deviceCheckSetting]
                $0.android = ["device_recall: {bit: second}"]
            }, test: test)
    }

    @discardableResult
    private func revoke(_ app: SimulatedApp, _ fixture: GatewayFixture) async throws -> String? {
        try await fixture.post("/api/installs/\(app.installID)/revoke", .of(["device": true])).json["device"].string
    }

    private func enrolment(_ kind: Kind, on device: String?, _ fixture: GatewayFixture) async throws -> String {
        try await fixture.outcome(kind.install(on: device, fixture).enrolment())
    }

    private func isChecked(_ app: SimulatedApp, _ fixture: GatewayFixture) async throws -> Bool? {
        try await fixture.details(of: app)["facts"]["device_checked"].bool
    }

    @Test(arguments: Kind.allCases) func aMarkOutlastsAReinstallAndLeavesOtherBitsAlone(kind: Kind) async throws {
        try await withMarks { fixture async throws in
            fixture.mock.devices.with { $0.bits["phone"] = [kind.bits.other: true] }
            let app = try await kind.install(on: "phone", fixture).enroll()
            #expect(try await isChecked(app, fixture) == true)
            #expect(try await revoke(app, fixture) == "marking")
            try await fixture.catchUp()
            #expect(fixture.mock.devices.with { $0.bits["phone"] } == [kind.bits.other: true, kind.bits.mark: true])
            #expect(try await fixture.details(of: app)["device_mark"].string == "marked")
            #expect(try await enrolment(kind, on: "phone", fixture) == "device_banned")
            #expect(try await enrolment(kind, on: "another", fixture) == "200")

            try await fixture.post("/api/installs/\(app.installID)/unrevoke")
            // The vendor still shows the mark.
            try await app.renew(withEvidence: true)
            try await fixture.catchUp()
            #expect(fixture.mock.devices.with { $0.bits["phone"] } == [kind.bits.other: true, kind.bits.mark: false])
            #expect(try await enrolment(kind, on: "phone", fixture) == "200")
        }
    }

    @Test(arguments: Kind.allCases) func aResoldPhonesMarkIsLiftedFromItsRefusal(kind: Kind) async throws {
        try await withMarks { fixture async throws in
            fixture.mock.devices.with { $0.bits["phone"] = [kind.bits.mark: true] }
            #expect(try await enrolment(kind, on: "phone", fixture) == "device_banned")
            let id = try #require(try await fixture.refusals("device_banned").first?["install"].string)
            #expect(try await fixture.admin("GET", "/api/installs/" + id).json["device_mark"].string == "found")
            #expect(try await fixture.post("/api/installs/\(id)/unrevoke").status == 200)
            try await fixture.catchUp()
            #expect(try await enrolment(kind, on: "phone", fixture) == "200")
        }
    }

    @Test(arguments: Kind.allCases) func theQueueOutlastsAVendorsOutageAndItsReplica(kind: Kind) async throws {
        try await withMarks(store: .redis) { fixture in
            let app = try await kind.install(on: "phone", fixture).enroll()
            try await revoke(app, fixture)
            for fault in [MockVendors.Fault.status(503), .status(429), .status(401), .status(400), .status(403)] {
                fixture.mock.with { $0.outages[kind.service] = fault }
                try await fixture.catchUp()
                fixture.clock.advance(.hours(1))
            }
            #expect(try await fixture.details(of: app)["device_mark"].string == "marking")
            fixture.mock.with { $0.outages = [:] }
            await fixture.runtimes[0].stop()
            try await fixture.addGateway()
            try await fixture.runtimes[1].catchUp()
            #expect(fixture.mock.devices.with { $0.bits["phone"] } == [kind.bits.mark: true])
        }
    }

    @Test(arguments: Kind.allCases) func withNoTokenTheMarkWaitsForTheInstallsOwnNextContact(kind: Kind) async throws {
        try await withMarks { fixture async throws in
            let app = try await kind.install(on: "phone", fixture).enroll()
            fixture.clock.advance(.days(15))
            #expect(try await revoke(app, fixture) == "awaiting_contact")

            // Whoever knows the install's id must not be able to offer a device of their choice.
            let stranger = try kind.install(on: "bystander", fixture)
            var body = JSON.of(["install_id": app.installID])
            if kind == .android { body["integrity_token"] = try stranger.device.evidence(over: []).json }
            let claims = JSON.of([
                "nonce": try await stranger.challenge("session"), "device_token": stranger.device.deviceToken,
            ])
            #expect(
                try await fixture.outcome(stranger.prove(Request(post: "/attest/v1/session", body), claims))
                    == "install_revoked")
            try await fixture.catchUp()
            #expect(fixture.mock.devices.with(\.bits) == [:])

            #expect(try await fixture.outcome(app.renewal(withEvidence: true)) == "install_revoked")
            try await fixture.catchUp()
            #expect(fixture.mock.devices.with(\.bits) == ["phone": [kind.bits.mark: true]])
        }
    }

    @Test(arguments: Kind.allCases) func aDeviceThatHidAtEnrolmentIsCheckedWhenItCanBe(kind: Kind) async throws {
        try await withMarks { fixture async throws in
            fixture.mock.devices.with { $0.bits["marked"] = [kind.bits.mark: true] }
            for (device, outcome) in [("clean", "200"), ("marked", "device_banned")] {
                let app = try await kind.install(on: nil, fixture).enroll()
                #expect(try await isChecked(app, fixture) == false)
                if kind == .apple { app.iPhone.deviceName = device } else { app.android.deviceName = device }
                #expect(try await fixture.outcome(app.renewal(withEvidence: kind == .android)) == outcome)
                #expect(try await isChecked(app, fixture) == (outcome == "200"))
                if kind == .android { #expect(try await app.call(get("/attested/a"), .attested).outcome == outcome) }
                // More often than the vendor is asked.
                for _ in 0..<8 { #expect(try await fixture.outcome(app.renewal(withEvidence: false)) == outcome) }
            }
        }
    }

    @Test func aMarkThatAVerdictShowedOutlastsThatRequest() async throws {
        try await withMarks { fixture async throws in
            let app = try await Kind.android.install(on: "phone", fixture).enroll()
            fixture.mock.devices.with { $0.bits["phone"] = [Kind.android.bits.mark: true] }
            #expect(try await app.call(get("/attested/a"), .attested).outcome == "device_banned")
            #expect(try await fixture.outcome(app.renewal(withEvidence: false)) == "device_banned")
            #expect(try await fixture.admin("POST", "/api/installs/\(app.installID)/unrevoke").status == 200)
            #expect(try await fixture.outcome(app.renewal(withEvidence: false)) == "200")
        }
    }

    @Test func deviceChecksOddRepliesAreReadAsWhatTheyAre() async throws {
        try await withMarks { fixture async throws in
            for (text, expected) in [
                ("Bit State Not Found", true), ("Failed to find bit state", true),
                ("Error: failed to find BIT STATE for this device.", true), ("OK", false), ("{}", false),
            ] {
                fixture.mock.devices.with { $0.neverSetText = text }
                #expect(
                    try await isChecked(Kind.apple.install(on: "new", fixture).enroll(), fixture) == expected, "\(text)"
                )
            }
            fixture.mock.devices.with { $0.bits["phone"] = ["bit0": true] }
            for fault in [MockVendors.Fault.garbage, .empty, .status(400), .status(401), .status(429), .status(503)] {
                fixture.mock.with { $0.faults[.deviceCheck] = [fault] }
                #expect(try await isChecked(Kind.apple.install(on: "phone", fixture).enroll(), fixture) == false)
            }
            #expect(try await enrolment(.apple, on: "phone", fixture) == "device_banned")
        }
    }

    @Test func withoutTheSettingNoVendorIsAskedAndRevokingSaysSo() async throws {
        try await withPipeline { fixture in
            let app = try await Kind.apple.install(on: "phone", fixture).enroll()
            #expect(try await isChecked(app, fixture) == nil)
            #expect(try await revoke(app, fixture) == "not_configured")
            try await fixture.catchUp()
            #expect(fixture.mock.with { $0.calls[.deviceCheck] } == nil)
            #expect(try await app.call(get("/a")).outcome == "install_revoked")
        }
    }

    @Test func theGrapheneOSExampleAdmitsOnlyItsOwnBootKeys() async throws {
        let example = try File.readText(projectRoot + "/policies/grapheneos.yaml")
        let rules = try #require(example.firstRange(of: "extend_tiers:")).lowerBound
        let key = try #require(example.firstMatch(of: /[0-9a-f]{64}(?="\]\})/).flatMap { Bytes(hex: String($0.0)) })
        try await withPipeline {
            $0.top = String(example[rules...].split(separator: "\nroutes:")[0])
            $0.routes = "- {path: /**}"
        } test: { fixture async throws in
            for (bootKey, isLocked, outcome) in [
                (key, true, "200"), ("another system".sha256, true, "tier_insufficient"),
                (key, false, "tier_insufficient"),
            ] {
                let app = try fixture.android {
                    ($0.bootState, $0.bootKey, $0.isLocked, $0.labels) = (
                        1, bootKey, isLocked, ["MEETS_BASIC_INTEGRITY"]
                    )
                }
                #expect(try await app.enroll().call(get("/a")).outcome == outcome)
            }
            #expect(try await fixture.android().enroll().call(get("/a")).outcome == "200")
        }
    }
}
